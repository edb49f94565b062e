/* The module itself, and its system call. */

#include "shim.h"

#include <sys/module.h>
#include <sys/sysent.h>

static module_t self;
static int syscall_number;
static struct sysent displaced;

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
 * The kernel's structures keep their layout through a major release, and it
 * gains functions.  In any other kernel the module must touch nothing.
 */
static bool
fits_kernel(void)
{
	return (osreldate / 100000 == __FreeBSD_version / 100000 &&
	    osreldate >= __FreeBSD_version);
}

static void
report_misfit(int (*print)(const char *, ...))
{
	print("hwpmc: this module is for FreeBSD %d.%d (%d), and the kernel is "
	    "%d.%d (%d): load the hwpmc.ko that was built for it\n",
	    __FreeBSD_version / 100000, __FreeBSD_version / 1000 % 100,
	    __FreeBSD_version, osreldate / 100000, osreldate / 1000 % 100,
	    osreldate);
}

/* The kernel follows a load that failed with an unload. */
static int
on_module_event(module_t module, int event, void *context __unused)
{
	switch (event) {
	case MOD_LOAD:
		if (!fits_kernel()) {
			report_misfit(printf);
			report_misfit(uprintf);
			return (EPROGMISMATCH);
		}
		self = module;
		if (hwpmc_usermemory == 0)
			hwpmc_usermemory = MAX(ptoa(physmem) / 64, 32 << 20) / 1024;
		hwpmc_services_add();
		return (hwpmc_rs_load());
	case MOD_UNLOAD:
		if (!fits_kernel())
			return (0);
		if (!hwpmc_leave_linker()) {
			printf("hwpmc: a log or a counter is being made: unload again\n");
			return (EBUSY);
		}
		hwpmc_hurry_writers();
		hwpmc_rs_unload();
		hwpmc_services_remove();
		return (0);
	default:
		return (EOPNOTSUPP);
	}
}

static moduledata_t module_data = { PMC_MODULE_NAME, on_module_event, NULL };

/*
 * The driver needs every CPU and the clocks.  Where the other CPUs start early
 * they do so before the clocks, and elsewhere after SI_SUB_SYSCALLS.
 */
#ifdef __amd64__
#define	START	SI_SUB_SYSCALLS
#else
#define	START	SI_SUB_SMP
#endif

/*
 * DECLARE_MODULE() would have the kernel refuse another release's module
 * without naming either version.  The name is stock's, so that the linker
 * refuses to load both.
 */
MODULE_DEPEND(pmc, kernel, HWPMC_LINKS_FROM, __FreeBSD_version,
    HWPMC_LINKS_UP_TO);
MODULE_METADATA(_md_pmc, MDT_MODULE, &module_data, "pmc");
SYSINIT(pmcmodule, START, SI_ORDER_ANY, module_register_init, &module_data);
MODULE_VERSION(pmc, PMC_VERSION);
