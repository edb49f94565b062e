/*
 * The boundary between the Rust driver and the kernel.  The C side holds only
 * what needs the kernel's macros, inline functions and structure layouts.
 * src/shim.rs declares the same functions, and src/entry.rs defines the
 * hwpmc_rs_ ones.
 */

#ifndef HWPMC_SHIM_H
#define HWPMC_SHIM_H

#include <sys/param.h>
#include <sys/systm.h>
#include <sys/kernel.h>
#include <sys/lock.h>
#include <sys/mutex.h>
#include <sys/proc.h>
#include <sys/pmckern.h>
#include <sys/sx.h>

#include "release.h"

struct hwpmc_writer;
struct linker_file;
struct vnode;

struct hwpmc_frame {
	uint64_t	pc, fp, sp, link;
	bool		user;
};

struct hwpmc_mapping {
	uint64_t	start, length, offset;
	const char	*path, *host_path;
	struct vnode	*file;		/* NULL for the kernel's own */
};

struct hwpmc_page {
	struct vm_object *object;
	struct vm_page	*page;
	void		*memory;
};

typedef void hwpmc_take_t(void *context, const struct hwpmc_mapping *mapping);

int	hwpmc_rs_load(void);
void	hwpmc_rs_unload(void);
void	hwpmc_rs_suspend(void);
void	hwpmc_rs_resume(void);
int	hwpmc_rs_syscall(uint32_t operation, uintptr_t argument);
void	hwpmc_rs_switch_in(uint32_t cpu);
void	hwpmc_rs_switch_out(uint32_t cpu);
void	hwpmc_rs_first_run(void);
void	hwpmc_rs_after_interrupt(void);
void	hwpmc_rs_tick(void);
void	hwpmc_rs_software_event(uint32_t cpu, uint32_t code,
	    const struct hwpmc_frame *frame);
bool	hwpmc_rs_interrupt(uint32_t cpu, const struct hwpmc_frame *frame);
void	hwpmc_rs_fork(struct proc *child);
void	hwpmc_rs_exec(struct proc *p, bool watched, bool gained_privilege,
	    uint64_t interpreter_base, uint64_t load_bias);
void	hwpmc_rs_entered_jail(struct proc *p);
void	hwpmc_rs_thread_exit(uint32_t cpu);
void	hwpmc_rs_mapped(struct proc *p, uint64_t address);
void	hwpmc_rs_unmapped(uint64_t start, uint64_t end);
bool	hwpmc_rs_write_out(void *const source[2], struct hwpmc_writer *writer);
void	hwpmc_rs_exit(void);
void	hwpmc_rs_module_loaded(struct linker_file *file);
void	hwpmc_rs_module_unloaded(uint64_t start, uint64_t end);
bool	hwpmc_rs_may_unload(uintptr_t start, size_t size);
uint64_t hwpmc_rs_statistic(uint32_t number);

/* sysctls.c */
extern char	hwpmc_cpuid[PMC_CPUID_LEN];
extern u_int	hwpmc_basefreq;
extern u_int	hwpmc_mincount;
extern u_int	hwpmc_callchaindepth;
extern u_int	hwpmc_nsamples;
extern u_int	hwpmc_logbuffersize;
extern u_int	hwpmc_nbuffers;
extern u_int	hwpmc_usercounters;
extern u_int	hwpmc_usermemory;
extern int	hwpmc_unprivileged_syspmcs;
void	hwpmc_statistics_add(void);
void	hwpmc_statistics_remove(void);

/* module.c */
int	hwpmc_syscall_add(void);
void	hwpmc_syscall_remove(void);

/* power.c */
int	hwpmc_power_add(void);
void	hwpmc_power_remove(void);

/* hooks.c */
void	hwpmc_hooks_add(void);
void	hwpmc_hooks_remove(void);
void	hwpmc_call_after_interrupt(bool from_user);

/* process.c */
pid_t	hwpmc_current_pid(void);
pid_t	hwpmc_pid(struct proc *p);
struct proc *hwpmc_hold(pid_t pid);
void	hwpmc_hold_children(struct proc *parent,
	    void (*take)(void *, struct proc *), void *context);
void	hwpmc_unhold(struct proc *p);
void	hwpmc_proc_lock(struct proc *p);
void	hwpmc_proc_unlock(struct proc *p);
void	hwpmc_set_watched(struct proc *p, bool watched);
int	hwpmc_can_debug(struct proc *p);
int	hwpmc_can_see(struct proc *p);
bool	hwpmc_forbids_tracing(struct proc *p);
bool	hwpmc_may_debug_set_id(struct proc *p);
bool	hwpmc_caller_may_debug_now(struct proc *p);
uid_t	hwpmc_caller_user(void);
bool	hwpmc_caller_is_jailed(void);
bool	hwpmc_caller_may_count_system(void);
bool	hwpmc_caller_may_manage(void);

/* jail.c */
void	hwpmc_jails_add(void (*entered)(struct thread *, int));
void	hwpmc_jails_remove(void);
uint32_t hwpmc_outermost_jail(uint32_t id);
bool	hwpmc_is_in_jail(struct proc *p, uint32_t id);

/* quiesce.c */
void	hwpmc_quiesce(void);

/* services.c */
extern const size_t hwpmc_cpu_offset;
void	hwpmc_services_add(void);
void	hwpmc_services_remove(void);
void	*hwpmc_alloc(size_t size, size_t align);
void	hwpmc_free(void *memory);
void	hwpmc_lock(void);
void	hwpmc_unlock(void);
void	hwpmc_cross_call(const cpuset_t *cpus, void (*work)(void *),
	    void *context);
void	hwpmc_want_ticks(bool wanted);
uint64_t hwpmc_clock(void);
int	hwpmc_sleep_tick(void);
bool	hwpmc_can_raise(const struct pmc_soft *event);

/* mappings.c */
void	hwpmc_program(struct proc *p, hwpmc_take_t *take, void *context);
void	hwpmc_mappings(struct proc *p, uint64_t from, uint64_t to,
	    hwpmc_take_t *take, void *context);
bool	hwpmc_read_file(struct vnode *file, uint64_t offset, void *to,
	    size_t length);

/* linker.c */
void	hwpmc_file_mapping(struct linker_file *file, hwpmc_take_t *take,
	    void *context);
void	hwpmc_kernel_mappings(hwpmc_take_t *take, void *context);
void	hwpmc_hold_file(uintptr_t address, void (*work)(void *), void *context);
bool	hwpmc_leave_linker(void);

/* The architecture's interrupt.c */
void	hwpmc_interrupt_add(void);
void	hwpmc_interrupt_remove(void);
bool	hwpmc_interrupt_enable(bool wanted);
void	hwpmc_interrupt_unmask(void);

/* amd64/store.c */
void	*hwpmc_store_alloc(size_t size);
void	hwpmc_store_free(void *pages, size_t size);
bool	hwpmc_store_is_reachable(uint64_t address);
bool	hwpmc_can_run_guests(void);

/* page.c */
bool	hwpmc_page_new(struct hwpmc_page *page);
void	hwpmc_page_free(const struct hwpmc_page *page);
uint64_t hwpmc_page_share(const struct hwpmc_page *page);

/* The architecture's counters.c */
void	hwpmc_allow_user_reads(bool allowed);

/* The architecture's stack.c */
struct hwpmc_frame hwpmc_frame(struct trapframe *trap);
bool	hwpmc_peek_user(uint64_t address, void *to, size_t size);

/* thread.c */
bool	hwpmc_user_frame(struct hwpmc_frame *frame);
uint32_t hwpmc_current_tid(void);
void	hwpmc_current_name(uint64_t name[3]);
bool	hwpmc_is_blocking(void);
bool	hwpmc_peek_kernel(uint64_t address, void *to, size_t size);

/* writer.c */
int	hwpmc_writer_open(int fd, void *const source[2], size_t size,
	    u_int channel, struct hwpmc_writer **opened);
int	hwpmc_writer_write(struct hwpmc_writer *writer, const void *bytes,
	    size_t length, size_t *written);
void	hwpmc_writer_wake(struct hwpmc_writer *writer);
void	hwpmc_writer_call(u_int channel);
void	hwpmc_wake_called_writers(void);
void	hwpmc_writer_close(struct hwpmc_writer *writer, bool patient);
void	hwpmc_hurry_writers(void);

#endif
