/* Processes, their threads and their credentials. */

#include "shim.h"

#include <sys/jail.h>
#include <sys/priv.h>

pid_t
hwpmc_current_pid(void)
{
	return (curproc->p_pid);
}

pid_t
hwpmc_pid(struct proc *p)
{
	return (p->p_pid);
}

/* exit1() waits for holds to end before it calls the exit handlers. */
static bool
hold_and_unlock(struct proc *p)
{
	bool alive = (p->p_flag & P_WEXIT) == 0;

	if (alive)
		_PHOLD(p);
	PROC_UNLOCK(p);
	return (alive);
}

struct proc *
hwpmc_hold(pid_t pid)
{
	struct proc *p = pfind(pid);

	return (p != NULL && hold_and_unlock(p) ? p : NULL);
}

void
hwpmc_hold_children(struct proc *parent, void (*take)(void *, struct proc *),
    void *context)
{
	struct proc *child;

	sx_slock(&proctree_lock);
	LIST_FOREACH(child, &parent->p_children, p_sibling) {
		PROC_LOCK(child);
		if (hold_and_unlock(child))
			take(context, child);
	}
	sx_sunlock(&proctree_lock);
}

void
hwpmc_unhold(struct proc *p)
{
	PRELE(p);
}

void
hwpmc_proc_lock(struct proc *p)
{
	PROC_LOCK(p);
}

void
hwpmc_proc_unlock(struct proc *p)
{
	PROC_UNLOCK(p);
}

/* The next five take a locked process. */

void
hwpmc_set_watched(struct proc *p, bool watched)
{
	struct thread *td;

	p->p_flag = (p->p_flag & ~P_HWPMC) | (watched ? P_HWPMC : 0);
	FOREACH_THREAD_IN_PROC(p, td)
		atomic_store_int(&td->td_pmcpend, watched);
}

int
hwpmc_can_debug(struct proc *p)
{
	/* Debugging may be refused to all, which would tell of a hidden process. */
	int error = p_cansee(curthread, p);

	return (error != 0 ? error : p_candebug(curthread, p));
}

int
hwpmc_can_see(struct proc *p)
{
	return (p_cansee(curthread, p));
}

bool
hwpmc_forbids_tracing(struct proc *p)
{
	return ((p->p_flag2 & P2_NOTRACE) != 0);
}

/* The process to be debugged is the current one, which has one thread. */
bool
hwpmc_may_debug_set_id(struct proc *p)
{
	return (prison_check(p->p_ucred, curproc->p_ucred) == 0 &&
	    priv_check_cred(p->p_ucred, PRIV_DEBUG_SUGID) == 0 &&
	    priv_check_cred(p->p_ucred, PRIV_DEBUG_DIFFCRED) == 0);
}

/* An exec that takes over a second counts as a refusal. */
bool
hwpmc_caller_may_debug_now(struct proc *p)
{
	int error, since = ticks;

	do {
		PROC_LOCK(p);
		error = p_candebug(curthread, p);
		PROC_UNLOCK(p);
	} while (error == EBUSY && hwpmc_sleep_tick() - since < hz);
	return (error == 0);
}

uid_t
hwpmc_caller_user(void)
{
	return (curthread->td_ucred->cr_ruid);
}

bool
hwpmc_caller_is_jailed(void)
{
	return (jailed(curthread->td_ucred));
}

bool
hwpmc_caller_may_count_system(void)
{
	return (priv_check(curthread, PRIV_PMC_SYSTEM) == 0);
}

bool
hwpmc_caller_may_manage(void)
{
	return (priv_check(curthread, PRIV_PMC_MANAGE) == 0);
}
