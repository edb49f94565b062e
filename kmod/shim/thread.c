/* The thread that is on this CPU.  All of it works in an NMI. */

#include "shim.h"

#include <machine/stack.h>

bool
hwpmc_user_frame(struct hwpmc_frame *frame)
{
	if ((curproc->p_flag & P_KPROC) != 0 || curthread->td_frame == NULL)
		return (false);
	*frame = hwpmc_frame(curthread->td_frame);
	/*
	 * In an exec the old program's registers can point into the new one's
	 * memory, which its owner may have no right to read.  The thread keeps
	 * its old credentials until it next enters the kernel.
	 */
	if ((curproc->p_flag & P_INEXEC) != 0 ||
	    curthread->td_ucred != curproc->p_ucred)
		frame->fp = frame->sp = frame->link = 0;
	return (frame->user);
}

uint32_t
hwpmc_current_tid(void)
{
	return (curthread->td_tid);
}

void
hwpmc_current_name(uint64_t name[3])
{
	_Static_assert(sizeof(curthread->td_name) == 20, "it fills 2.5 words");
	name[2] = 0;
	__builtin_memcpy(name, curthread->td_name, sizeof(curthread->td_name));
}

bool
hwpmc_is_blocking(void)
{
	return (TD_IS_INHIBITED(curthread));
}

bool
hwpmc_peek_kernel(uint64_t address, void *to, size_t size)
{
	if (!kstack_contains(curthread, address, size))
		return (false);
	memcpy(to, (void *)address, size);
	return (true);
}
