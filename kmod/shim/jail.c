/* Jails, and the processes that enter them. */

#include "shim.h"

#include <sys/jail.h>
#include <sys/osd.h>

static u_int slot;

/*
 * The kernel calls this before the process has moved, and with a lock that
 * comes after the driver's.  So the driver hears on the way to user mode.
 */
static int
on_attach(void *prison __unused, void *td)
{
	ast_sched(td, TDA_HWPMC);
	return (0);
}

void
hwpmc_jails_add(void (*entered)(struct thread *, int))
{
	osd_method_t methods[PR_MAXMETHOD] = { [PR_METHOD_ATTACH] = on_attach };

	ast_register(TDA_HWPMC, ASTR_ASTF_REQUIRED, 0, entered);
	slot = osd_jail_register(NULL, methods);
}

/* A thread can still be in the function that was added. */
void
hwpmc_jails_remove(void)
{
	osd_jail_deregister(slot);
	ast_deregister(TDA_HWPMC);
}

/* Returns 0 if the caller knows no such jail. */
uint32_t
hwpmc_outermost_jail(uint32_t id)
{
	struct prison *found, *outer;
	uint32_t outermost = 0;

	sx_slock(&allprison_lock);
	found = prison_find_child(curthread->td_ucred->cr_prison, id);
	for (outer = found; outer != NULL && outer != &prison0;
	    outer = outer->pr_parent)
		outermost = outer->pr_id;
	if (found != NULL)
		mtx_unlock(&found->pr_mtx);
	sx_sunlock(&allprison_lock);
	return (outermost);
}

bool
hwpmc_is_in_jail(struct proc *p, uint32_t id)
{
	struct prison *jail;

	PROC_LOCK(p);
	/* A process that is being forked may have no credentials yet. */
	jail = p->p_ucred != NULL ? p->p_ucred->cr_prison : NULL;
	while (jail != NULL && (uint32_t)jail->pr_id != id)
		jail = jail->pr_parent;
	PROC_UNLOCK(p);
	return (jail != NULL);
}
