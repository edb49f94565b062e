/*
 * Waiting for threads to leave the module.  The kernel calls the hwpmc hook
 * from mmap(2) and some other places with no lock and no epoch, so a thread can
 * be preempted with the hook's address in a register, and nothing shows it.
 *
 * Such a thread is past the hook once it has slept or yielded, or has been on
 * its way to user mode.  Each thread that can run is therefore marked with an
 * AST that has no handler, which the kernel clears on that way.
 */

#include "shim.h"

#include <sys/sched.h>

/* The priority at which no program can keep a marked thread from its CPU. */
#define	URGENT	PRI_MAX_ITHD

static bool
can_run(struct thread *td)
{
	return (TD_ON_RUNQ(td) || TD_IS_RUNNING(td));
}

static bool
mark(struct thread *td, int since __unused)
{
	if (td != curthread && !TD_IS_IDLETHREAD(td) && can_run(td))
		ast_sched_locked(td, TDA_HWPMC);
	return (td_ast_pending(td, TDA_HWPMC));
}

/* The way to user mode also gives a program's thread its own priority back. */
static bool
hurry(struct thread *td, int since)
{
	bool is_program = (td->td_proc->p_flag & P_KPROC) == 0;
	bool has_yielded = (u_int)td->td_swvoltick - since - 1 <
	    (u_int)ticks - since;

	if (!td_ast_pending(td, TDA_HWPMC))
		return (false);
	if (has_yielded || !can_run(td)) {
		ast_unsched_locked(td, TDA_HWPMC);
		if (is_program && td->td_base_pri == URGENT)
			sched_prio(td, td->td_user_pri);
		return (false);
	}
	if (is_program && TD_ON_RUNQ(td) && td->td_priority > URGENT)
		sched_prio(td, URGENT);
	return (true);
}

/* Visits every thread under its lock, and returns whether any is marked. */
static bool
each_thread(bool (*visit)(struct thread *, int), int since)
{
	struct proc *p;
	struct thread *td;
	bool is_any_marked = false;

	sx_slock(&allproc_lock);
	FOREACH_PROC_IN_SYSTEM(p) {
		PROC_LOCK(p);
		if (p->p_state != PRS_NEW) {
			FOREACH_THREAD_IN_PROC(p, td) {
				thread_lock(td);
				is_any_marked |= visit(td, since);
				thread_unlock(td);
			}
		}
		PROC_UNLOCK(p);
	}
	sx_sunlock(&allproc_lock);
	return (is_any_marked);
}

/* Returns once every thread has ended any stretch of the kernel in which it does not sleep. */
void
hwpmc_quiesce(void)
{
	int since = ticks;

	each_thread(mark, since);
	do
		hwpmc_sleep_tick();
	while (each_thread(hurry, since));
}
