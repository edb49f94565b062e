/* The module's registrations: itself, its system call, its hooks and its sysctls. */

#include "shim.h"

#include <sys/epoch.h>
#include <sys/eventhandler.h>
#include <sys/linker.h>
#include <sys/module.h>
#include <sys/smp.h>
#include <sys/sysctl.h>
#include <sys/sysent.h>

#include <machine/cpu.h>

char hwpmc_cpuid[PMC_CPUID_LEN];
u_int hwpmc_basefreq;
u_int hwpmc_mincount = 1000;
u_int hwpmc_callchaindepth = 128;
u_int hwpmc_nsamples = 256;
u_int hwpmc_logbuffersize = 256;
u_int hwpmc_nbuffers = 32;
u_int hwpmc_usercounters = 8192;
u_int hwpmc_usermemory;
int hwpmc_unprivileged_syspmcs;

SYSCTL_DECL(_kern_hwpmc);
SYSCTL_STRING(_kern_hwpmc, OID_AUTO, cpuid, CTLFLAG_RD, hwpmc_cpuid, 0,
    "The CPU's vendor, family, model and stepping");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, basefreq, CTLFLAG_RD, &hwpmc_basefreq, 0,
    "The CPU's base frequency in MHz, or 0 if it is not known");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, mincount, CTLFLAG_RWTUN, &hwpmc_mincount, 0,
    "The shortest sampling period, except for clocks");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, callchaindepth, CTLFLAG_RDTUN,
    &hwpmc_callchaindepth, 0, "The most addresses in a call chain");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, nsamples, CTLFLAG_RDTUN, &hwpmc_nsamples, 0,
    "The samples that one CPU's NMIs can take between two clock ticks");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, logbuffersize, CTLFLAG_RWTUN,
    &hwpmc_logbuffersize, 0, "Kilobytes in each part of a new log's buffer");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, nbuffers_pcpu, CTLFLAG_RWTUN,
    &hwpmc_nbuffers, 0, "The parts in a new log's buffer");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, usercounters, CTLFLAG_RWTUN,
    &hwpmc_usercounters, 0, "The most counters of one user without privilege");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, usermemory, CTLFLAG_RWTUN, &hwpmc_usermemory,
    0, "The most kilobytes for such a user's counters and logs");
SYSCTL_INT(_security_bsd, OID_AUTO, unprivileged_syspmcs, CTLFLAG_RWTUN,
    &hwpmc_unprivileged_syspmcs, 0,
    "Any user outside a jail may count whole CPUs");

static module_t self;
static int syscall_number;
static struct sysent displaced;
static struct sysctl_ctx_list sysctls;
/* The threads in the mmap(2) and exec hooks, which sleep with no lock held. */
static u_int sleepers;
static eventhandler_tag fork_tag, exit_tag, unload_tag;

static int
on_syscall(struct thread *td __unused, void *arguments)
{
	struct pmc_syscall_args *call = arguments;

	return (hwpmc_rs_syscall(call->pmop_code, (uintptr_t)call->pmop_data));
}

int
hwpmc_syscall_add(void)
{
	struct sysent entry = { .sy_narg = 2, .sy_call = on_syscall };
	modspecific_t published = { 0 };
	int error;

	syscall_number = NO_SYSCALL;
	error = kern_syscall_register(sysent, &syscall_number, &entry,
	    &displaced, 0);
	published.intval = syscall_number;
	MOD_XLOCK;
	module_setspecific(self, &published);
	MOD_XUNLOCK;
	return (error);
}

/* Returns once no thread is in the call. */
void
hwpmc_syscall_remove(void)
{
	kern_syscall_deregister(sysent, syscall_number, &displaced);
}

/*
 * The kernel holds pmc_sx exclusively around this.  The hook reads files and
 * waits for a log's reader, with which one user could hold up others' execs.
 */
static void
on_exec(struct proc *p, const struct pmckern_procexec *exec)
{
	atomic_add_int(&sleepers, 1);
	sx_xunlock(&pmc_sx);
	hwpmc_rs_exec(p, PMC_PROC_IS_USING_PMCS(p),
	    exec->pm_credentialschanged != 0 && (p->p_flag & P_SUGID) != 0,
	    exec->pm_baseaddr, exec->pm_dynaddr);
	sx_xlock(&pmc_sx);
	atomic_subtract_int(&sleepers, 1);
}

/*
 * ULE reports no switch-in for a thread's first run, so td_pmcpend asks for a
 * call on its way to user mode.  Unlike an AST's, that call is made inside an
 * epoch, which lets an unload wait for it.
 */
static int
on_hook(struct thread *td, int function, void *argument)
{
	struct pmckern_soft *event = argument;
	struct pmckern_map_in *mapped = argument;
	struct pmckern_map_out *unmapped = argument;
	struct hwpmc_frame frame;

	switch (function) {
	case PMC_FN_CSW_IN:
		hwpmc_rs_switch_in(curcpu);
		break;
	case PMC_FN_CSW_OUT:
		hwpmc_rs_switch_out(curcpu);
		break;
	case PMC_FN_SOFT_SAMPLING:
		frame = hwpmc_frame(event->pm_tf);
		hwpmc_rs_software_event(curcpu, event->pm_ev, &frame);
		break;
	case PMC_FN_DO_SAMPLES:
		hwpmc_rs_tick();
		break;
	case PMC_FN_THR_CREATE:
		atomic_store_int(&td->td_pmcpend, 1);
		break;
	case PMC_FN_THR_USERRET:
		atomic_store_int(&td->td_pmcpend, 0);
		hwpmc_rs_first_run();
		hwpmc_rs_after_interrupt();
		break;
	case PMC_FN_USER_CALLCHAIN:
		td->td_pflags &= ~TDP_CALLCHAIN;
		hwpmc_rs_after_interrupt();
		break;
	case PMC_FN_THR_EXIT:
		atomic_store_int(&td->td_pmcpend, 0);
		hwpmc_rs_thread_exit(curcpu);
		break;
	case PMC_FN_PROCESS_EXEC:
		on_exec(td->td_proc, argument);
		break;
	case PMC_FN_MMAP:
		atomic_add_int(&sleepers, 1);
		hwpmc_rs_mapped(td->td_proc, mapped->pm_address);
		atomic_subtract_int(&sleepers, 1);
		break;
	case PMC_FN_MUNMAP:
		hwpmc_rs_unmapped(unmapped->pm_address,
		    unmapped->pm_address + unmapped->pm_size);
		break;
	}
	return (0);
}

/*
 * An NMI from user mode ends in the hook if the thread has this flag.  One in
 * the kernel must leave the flags alone, and waits for the way to user mode.
 */
void
hwpmc_call_after_interrupt(bool from_user)
{
	if (from_user)
		curthread->td_pflags |= TDP_CALLCHAIN;
	else
		atomic_store_int(&curthread->td_pmcpend, 1);
}

static int
on_nmi(struct trapframe *trap)
{
	struct hwpmc_frame frame = hwpmc_frame(trap);

	return (hwpmc_rs_interrupt(curcpu, &frame));
}

static void
on_fork(void *context __unused, struct proc *parent,
    struct proc *child, int flags __unused)
{
	/* Whoever makes a kernel process does so on behalf of process 0. */
	if (parent == curproc)
		hwpmc_rs_fork(child);
}

static void
on_exit(void *context __unused, struct proc *p __unused)
{
	hwpmc_rs_exit();
}

static void
on_unload_try(void *context __unused, struct linker_file *file, int *error)
{
	if (!hwpmc_rs_may_unload((uintptr_t)file->address, file->size))
		*error = EBUSY;
}

static int
on_statistic(SYSCTL_HANDLER_ARGS)
{
	uint64_t value = hwpmc_rs_statistic(arg2);

	return (sysctl_handle_64(oidp, &value, 0, req));
}

void
hwpmc_hooks_add(void)
{
	/* In the order of hwpmc::Statistic. */
	static const char *const statistics[][2] = {
		{ "intr_ignored", "NMIs that no counter raised" },
		{ "intr_processed", "Overflows and counted software events" },
		{ "syscalls", "System calls" },
		{ "syscall_errors", "System calls that failed" },
		{ "intr_bufferfull", "Samples that found their CPU's ring full" },
		{ "buffer_requests", "Records that were offered to a log" },
		{ "buffer_requests_failed", "Records that found no room" },
		{ "log_sweeps", "Clock ticks that moved samples to a log" },
	};
	struct sysctl_oid *node;

	sysctl_ctx_init(&sysctls);
	node = SYSCTL_ADD_NODE(&sysctls, SYSCTL_STATIC_CHILDREN(_kern_hwpmc),
	    OID_AUTO, "stats", CTLFLAG_RD | CTLFLAG_MPSAFE, NULL,
	    "The driver's statistics");
	for (size_t i = 0; node != NULL && i < nitems(statistics); i++)
		SYSCTL_ADD_PROC(&sysctls, SYSCTL_CHILDREN(node), OID_AUTO,
		    statistics[i][0], CTLTYPE_U64 | CTLFLAG_RD | CTLFLAG_MPSAFE,
		    NULL, i, on_statistic, "QU", statistics[i][1]);

	fork_tag = EVENTHANDLER_REGISTER(process_fork, on_fork, NULL,
	    EVENTHANDLER_PRI_ANY);
	exit_tag = EVENTHANDLER_REGISTER(process_exit, on_exit, NULL,
	    EVENTHANDLER_PRI_ANY);
	unload_tag = EVENTHANDLER_REGISTER(kld_unload_try, on_unload_try, NULL,
	    EVENTHANDLER_PRI_ANY);
	sx_xlock(&pmc_sx);
	pmc_hook = on_hook;
	pmc_intr = on_nmi;
	sx_xunlock(&pmc_sx);
}

/* Returns once no thread is in a hook that the kernel lets us wait for. */
void
hwpmc_hooks_remove(void)
{
	sx_xlock(&pmc_sx);
	pmc_hook = NULL;
	pmc_intr = NULL;
	sx_xunlock(&pmc_sx);
	EVENTHANDLER_DEREGISTER(process_fork, fork_tag);
	EVENTHANDLER_DEREGISTER(process_exit, exit_tag);
	EVENTHANDLER_DEREGISTER(kld_unload_try, unload_tag);
	sysctl_ctx_free(&sysctls);
	while (atomic_load_int(&sleepers) != 0)
		hwpmc_sleep_tick();
	/* The last exec has left the module when it lets go of this. */
	sx_xlock(&pmc_sx);
	sx_xunlock(&pmc_sx);
	epoch_wait_preempt(global_epoch_preempt);
	smp_rendezvous(NULL, NULL, NULL, NULL);
}

static int
on_module_event(module_t module, int event, void *context __unused)
{
	switch (event) {
	case MOD_LOAD:
		self = module;
		if (hwpmc_usermemory == 0)
			hwpmc_usermemory = MAX(ptoa(physmem) / 64, 32 << 20) / 1024;
		return (hwpmc_rs_load());
	case MOD_UNLOAD:
		if (!hwpmc_end_listings()) {
			printf("hwpmc: a log is being started: unload again\n");
			return (EBUSY);
		}
		hwpmc_hurry_writers();
		hwpmc_rs_unload();
		return (0);
	default:
		return (EOPNOTSUPP);
	}
}

static moduledata_t module_data = { PMC_MODULE_NAME, on_module_event, NULL };

/* Stock's name for the linker, so that it refuses to load both. */
DECLARE_MODULE(pmc, module_data, SI_SUB_SMP, SI_ORDER_ANY);
MODULE_VERSION(pmc, PMC_VERSION);
