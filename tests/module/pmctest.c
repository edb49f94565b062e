/*
 * A module for the guest tests.  It defines a software event of its own, as
 * any kernel code may, raises the kernel's for a lock that was held, can mark
 * CPU 1 as halted, and chooses the PMU model of the driver's test build.  On
 * arm64 it stands in for the kernel's missing events, and lets programs cause
 * the PMU's software increments.  It also holds open the moments at which an
 * unload could do harm, and stands in for vmm.ko, which QEMU cannot load.
 */

#include <sys/param.h>
#include <sys/systm.h>
#include <sys/kernel.h>
#include <sys/module.h>

#ifdef __aarch64__
#define	PMC_FAKE_TRAPFRAME(trap) do {					\
	__asm __volatile("adr %0, ." : "=r" ((trap)->tf_elr));		\
	(trap)->tf_x[29] = (uintptr_t)__builtin_frame_address(0);	\
	(trap)->tf_spsr = PSR_M_EL1h;					\
} while (0)
#endif

#include <sys/pmckern.h>
#include <sys/smp.h>
#include <sys/sysctl.h>

#include <machine/cpu.h>

static int users, lingers, is_waiting;

static void
first_use(void)
{
	users++;
}

static void
last_release(void)
{
	users--;
}

PMC_SOFT_DEFINE_EX(pmctest, , demo, tick, first_use, last_release);

static int
on_fire(SYSCTL_HANDLER_ARGS)
{
	int times = 0;
	int error = sysctl_handle_int(oidp, &times, 0, req);

	while (error == 0 && times-- > 0)
		PMC_SOFT_CALL(pmctest, , demo, tick);
	return (error);
}

#ifdef __aarch64__
PMC_SOFT_DEFINE(, , lock, failed);
#else
PMC_SOFT_DECLARE(, , lock, failed);
#endif

static int
on_fail_locks(SYSCTL_HANDLER_ARGS)
{
	int times = 0;
	int error = sysctl_handle_int(oidp, &times, 0, req);

	while (error == 0 && times-- > 0)
		PMC_SOFT_CALL(, , lock, failed);
	return (error);
}

/* Only hwpmc's view changes: the scheduler goes on using the CPU. */
static int
on_halted(SYSCTL_HANDLER_ARGS)
{
	int halted = CPU_ISSET(1, &hlt_cpus_mask);
	int error = sysctl_handle_int(oidp, &halted, 0, req);

	if (halted)
		CPU_SET(1, &hlt_cpus_mask);
	else
		CPU_CLR(1, &hlt_cpus_mask);
	return (error);
}

static int
on_model(SYSCTL_HANDLER_ARGS)
{
	char name[32] = "";
	int error = sysctl_handle_string(oidp, name, sizeof(name), req);

	if (error == 0 && req->newptr != NULL)
		kern_setenv("debug.hwpmc.model", name);
	return (error);
}

static void
spin(int seconds, bool while_hooked)
{
	sbintime_t end = getsbinuptime() + seconds * SBT_1S;

	while (getsbinuptime() < end &&
	    (!while_hooked || atomic_load_ptr(&pmc_hook) != NULL))
		cpu_spinwait();
}

/* Calls the hook as the kernel does, but this many seconds after it has been removed. */
static int
on_call_late(SYSCTL_HANDLER_ARGS)
{
	int (*hook)(struct thread *, int, void *) = atomic_load_ptr(&pmc_hook);
	int seconds = 0;
	int error = sysctl_handle_int(oidp, &seconds, 0, req);

	if (error == 0 && seconds > 0 && hook != NULL) {
		atomic_store_int(&is_waiting, 1);
		spin(100, true);
		spin(seconds, false);
		hook(curthread, PMC_FN_THR_CREATE_LOG, NULL);
		atomic_store_int(&is_waiting, 0);
	}
	return (error);
}

static SYSCTL_NODE(_debug, OID_AUTO, pmctest, CTLFLAG_RW | CTLFLAG_MPSAFE, NULL,
    "Helpers for hwpmc's tests");
SYSCTL_PROC(_debug_pmctest, OID_AUTO, fire,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_fire, "I",
    "Cause the event this many times");
SYSCTL_PROC(_debug_pmctest, OID_AUTO, fail_locks,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_fail_locks, "I",
    "Cause LOCK.FAILED this many times");
SYSCTL_PROC(_debug_pmctest, OID_AUTO, halted,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_halted, "I",
    "Whether CPU 1 is marked as halted");
SYSCTL_PROC(_debug_pmctest, OID_AUTO, model,
    CTLTYPE_STRING | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_model, "A",
    "The model that the test build is to have when it is next loaded");
SYSCTL_INT(_debug_pmctest, OID_AUTO, users, CTLFLAG_RD, &users, 0,
    "First uses of the event, less last releases");
SYSCTL_PROC(_debug_pmctest, OID_AUTO, call_late,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_call_late, "I",
    "Call the hook this many seconds after it has been removed");
SYSCTL_INT(_debug_pmctest, OID_AUTO, lingers, CTLFLAG_RW, &lingers, 0,
    "The seconds that this module's unload takes");
SYSCTL_INT(_debug_pmctest, OID_AUTO, is_waiting, CTLFLAG_RD, &is_waiting, 0,
    "Whether a late call or this module's unload is under way");

#ifdef __amd64__
static void
resume_guests(void)
{
}

static int
on_guests(SYSCTL_HANDLER_ARGS)
{
	int guests = vmm_resume_p != NULL;
	int error = sysctl_handle_int(oidp, &guests, 0, req);

	vmm_resume_p = guests ? resume_guests : NULL;
	return (error);
}

SYSCTL_PROC(_debug_pmctest, OID_AUTO, guests,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_MPSAFE, NULL, 0, on_guests, "I",
    "Whether vmm.ko seems to be loaded");
#endif

#ifdef __aarch64__
PMC_SOFT_DEFINE(, , page_fault, all);
PMC_SOFT_DEFINE(, , page_fault, read);
PMC_SOFT_DEFINE(, , page_fault, write);

static int
on_faults(SYSCTL_HANDLER_ARGS)
{
	int times = 0;
	int error = sysctl_handle_int(oidp, &times, 0, req);

	while (error == 0 && times-- > 0) {
		PMC_SOFT_CALL_TF(, , page_fault, all, curthread->td_frame);
		PMC_SOFT_CALL_TF(, , page_fault, write, curthread->td_frame);
	}
	return (error);
}

SYSCTL_PROC(_debug_pmctest, OID_AUTO, faults,
    CTLTYPE_INT | CTLFLAG_RW | CTLFLAG_ANYBODY | CTLFLAG_PRISON | CTLFLAG_MPSAFE,
    NULL, 0, on_faults, "I", "Cause the events of this many page faults");

static void
allow_increments(void *allowed)
{
	const uint64_t bit = 1 << 1;

	WRITE_SPECIALREG(pmuserenr_el0,
	    (READ_SPECIALREG(pmuserenr_el0) & ~bit) | (allowed != NULL ? bit : 0));
}

static void
on_each_cpu(void *allowed)
{
	smp_rendezvous(NULL, allow_increments, NULL, allowed);
}

SYSINIT(pmctest, SI_SUB_SMP, SI_ORDER_ANY, on_each_cpu, &users);
SYSUNINIT(pmctest, SI_SUB_SMP, SI_ORDER_ANY, on_each_cpu, NULL);
#endif

static int
on_module_event(module_t module, int event, void *context)
{
	if (event == MOD_UNLOAD && lingers > 0) {
		atomic_store_int(&is_waiting, 1);
		pause("linger", lingers * hz);
	}
	return (event == MOD_LOAD || event == MOD_UNLOAD ? 0 : EOPNOTSUPP);
}

static moduledata_t module_data = { "pmctest", on_module_event, NULL };
DECLARE_MODULE(pmctest, module_data, SI_SUB_DRIVERS, SI_ORDER_ANY);
