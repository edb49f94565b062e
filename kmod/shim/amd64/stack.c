/* Where a thread is, and what its stacks hold.  All of it works in an NMI. */

#include "shim.h"

#include <vm/vm.h>
#include <vm/pmap.h>
#include <vm/vm_param.h>

#include <machine/cpu.h>
#include <machine/md_var.h>

struct hwpmc_frame
hwpmc_frame(struct trapframe *trap)
{
	bool user = TRAPF_USERMODE(trap);
	/* A 32-bit program's frames have another layout. */
	bool is_native = !user || trap->tf_cs == GSEL(GUCODE_SEL, SEL_UPL);

	return ((struct hwpmc_frame){ .pc = trap->tf_rip,
	    .fp = is_native ? trap->tf_rbp : 0,
	    .sp = is_native ? trap->tf_rsp : 0, .user = user });
}

static bool
peek_entry(vm_paddr_t address, uint64_t *entry)
{
	if (address >= dmaplimit)
		return (false);
	*entry = atomic_load_64((uint64_t *)PHYS_TO_DMAP(address));
	return (true);
}

/*
 * Walks the page tables as the CPU would, and so never faults.  No page on the
 * way is freed before this CPU has answered a shootdown, which it cannot do
 * with interrupts off.  Only ordinary memory is read, never a device's.
 */
bool
hwpmc_peek_user(uint64_t address, void *to, size_t size)
{
	const uint64_t present = X86_PG_V | X86_PG_U;
	const uint64_t kind = PG_MANAGED | X86_PG_NC_PCD | X86_PG_NC_PWT;
	int shift = la57 ? PML5SHIFT : PML4SHIFT;
	uint64_t entry = rcr3(), within;
	vm_paddr_t physical;

	if (size > PAGE_SIZE - address % PAGE_SIZE ||
	    address >> (shift + NPTEPGSHIFT - 1) != 0)
		return (false);
	for (;; shift -= NPTEPGSHIFT) {
		if (!peek_entry((entry & PG_FRAME) +
		    (address >> shift) % NPTEPG * sizeof(entry), &entry) ||
		    (entry & present) != present)
			return (false);
		if (shift == PAGE_SHIFT || (entry & X86_PG_PS) != 0)
			break;
	}
	within = (1ul << shift) - 1;
	physical = (entry & PG_FRAME & ~within) | (address & within);
	if ((entry & kind) != PG_MANAGED || physical >= dmaplimit)
		return (false);
	memcpy(to, (void *)PHYS_TO_DMAP(physical), size);
	return (true);
}
