/* Where a thread is, and what its stacks hold.  All of it works in an interrupt. */

#include "shim.h"

#include <vm/vm.h>
#include <vm/pmap.h>
#include <vm/vm_param.h>

#include <machine/cpu.h>

/* PAR_EL1's attribute for ordinary cached memory. */
#define	WRITE_BACK	0xff

struct hwpmc_frame
hwpmc_frame(struct trapframe *trap)
{
	/* A 32-bit program's frames have another layout. */
	if ((trap->tf_spsr & PSR_M_32) != 0)
		return ((struct hwpmc_frame){ .pc = trap->tf_elr, .user = true });
	return ((struct hwpmc_frame){ .pc = trap->tf_elr, .fp = trap->tf_x[29],
	    .sp = trap->tf_sp, .link = trap->tf_lr,
	    .user = TRAPF_USERMODE(trap) });
}

/*
 * Has the CPU translate the address, and reads through the direct map, and so
 * never faults.  Only ordinary memory is read, never a device's.  Another CPU
 * can unmap a page without waiting for this one, so the copy is kept only if
 * the address still has the same page afterwards.
 */
bool
hwpmc_peek_user(uint64_t address, void *to, size_t size)
{
	uint64_t saved, result, *direct;
	vm_paddr_t physical;
	bool is_read = false;

	if (size > PAGE_SIZE - address % PAGE_SIZE || address >= VM_MAXUSER_ADDRESS)
		return (false);
	saved = READ_SPECIALREG(par_el1);
	result = arm64_address_translate_s1e0r(address);
	physical = (result & PAR_PA_MASK) | (address & PAR_LOW_MASK);
	if (PAR_SUCCESS(result) && result >> PAR_ATTR_SHIFT == WRITE_BACK &&
	    physical >= DMAP_MIN_PHYSADDR && physical < DMAP_MAX_PHYSADDR) {
		direct = (uint64_t *)PHYS_TO_DMAP(physical);
		/* The direct map has holes. */
		if (PAR_SUCCESS(arm64_address_translate_s1e1r((uint64_t)direct))) {
			memcpy(to, direct, size);
			dsb(ld);
			is_read = arm64_address_translate_s1e0r(address) == result;
		}
	}
	WRITE_SPECIALREG(par_el1, saved);
	return (is_read);
}
