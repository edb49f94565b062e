/* The kernel's calls to the driver: its hwpmc hook and its event handlers. */

#include "shim.h"

#include <sys/eventhandler.h>
#include <sys/linker.h>
#include <sys/smp.h>

/* The threads in the hooks that sleep with no lock held. */
static u_int sleepers;
static eventhandler_tag fork_tag, exit_tag, load_tag, try_tag, unload_tag;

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
 * call on its way to user mode.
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
		hwpmc_wake_called_writers();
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

static void
on_fork(void *context __unused, struct proc *parent,
    struct proc *child, int flags __unused)
{
	/* Whoever makes a kernel process does so on behalf of process 0. */
	if (parent == curproc)
		hwpmc_rs_fork(child);
}

static void
on_jail(struct thread *td, int pending __unused)
{
	atomic_add_int(&sleepers, 1);
	hwpmc_rs_entered_jail(td->td_proc);
	atomic_subtract_int(&sleepers, 1);
}

static void
on_exit(void *context __unused, struct proc *p __unused)
{
	hwpmc_rs_exit();
}

static void
on_load(void *context __unused, struct linker_file *file)
{
	hwpmc_rs_module_loaded(file);
}

static void
on_unload(void *context __unused, const char *name __unused, caddr_t address,
    size_t size)
{
	hwpmc_rs_module_unloaded((uintptr_t)address, (uintptr_t)address + size);
}

static void
on_unload_try(void *context __unused, struct linker_file *file, int *error)
{
	if (!hwpmc_rs_may_unload((uintptr_t)file->address, file->size))
		*error = EBUSY;
}

void
hwpmc_hooks_add(void)
{
	fork_tag = EVENTHANDLER_REGISTER(process_fork, on_fork, NULL,
	    EVENTHANDLER_PRI_ANY);
	exit_tag = EVENTHANDLER_REGISTER(process_exit, on_exit, NULL,
	    EVENTHANDLER_PRI_ANY);
	load_tag = EVENTHANDLER_REGISTER(kld_load, on_load, NULL,
	    EVENTHANDLER_PRI_FIRST);
	try_tag = EVENTHANDLER_REGISTER(kld_unload_try, on_unload_try, NULL,
	    EVENTHANDLER_PRI_ANY);
	unload_tag = EVENTHANDLER_REGISTER(kld_unload, on_unload, NULL,
	    EVENTHANDLER_PRI_ANY);
	sx_xlock(&pmc_sx);
	pmc_hook = on_hook;
	sx_xunlock(&pmc_sx);
	hwpmc_jails_add(on_jail);
	hwpmc_interrupt_add();
}

/* Returns once no thread is in a hook, or about to enter one. */
void
hwpmc_hooks_remove(void)
{
	hwpmc_interrupt_remove();
	hwpmc_jails_remove();
	sx_xlock(&pmc_sx);
	pmc_hook = NULL;
	sx_xunlock(&pmc_sx);
	EVENTHANDLER_DEREGISTER(process_fork, fork_tag);
	EVENTHANDLER_DEREGISTER(process_exit, exit_tag);
	EVENTHANDLER_DEREGISTER(kld_load, load_tag);
	EVENTHANDLER_DEREGISTER(kld_unload_try, try_tag);
	EVENTHANDLER_DEREGISTER(kld_unload, unload_tag);
	/* Each thread that could still sleep in a hook is then a sleeper. */
	do
		hwpmc_quiesce();
	while (atomic_load_int(&sleepers) != 0);
	/* The last of them has yet to return. */
	hwpmc_quiesce();
	/* An idle thread can be in a hook only within an interrupt. */
	smp_rendezvous(NULL, NULL, NULL, NULL);
}
