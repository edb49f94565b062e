/* Memory in which a CPU writes precise records, whichever mode it is in. */

#include "shim.h"

#include <sys/malloc.h>

#include <vm/vm.h>
#include <vm/pmap.h>
#include <vm/vm_extern.h>
#include <vm/vm_map.h>
#include <vm/vm_param.h>

#include <machine/cpu.h>
#include <machine/md_var.h>
#include <machine/specialreg.h>

/* The entry for a kernel address in the tables that a process has in user mode. */
static pt_entry_t *
isolated_entry(struct vmspace *space, vm_offset_t address)
{
	pt_entry_t *entry, *table = vmspace_pmap(space)->pm_pmltopu;

	if (table == NULL)
		return (NULL);
	for (int shift = la57 ? PML5SHIFT : PML4SHIFT;; shift -= NPTEPGSHIFT) {
		entry = &table[(address >> shift) % NPTEPG];
		if ((*entry & X86_PG_V) == 0)
			return (NULL);
		if (shift == PAGE_SHIFT)
			return (entry);
		table = (pt_entry_t *)PHYS_TO_DMAP(*entry & PG_FRAME);
	}
}

/*
 * The CPU wants these pages dirty already, and pmap_pti_add_kva() leaves them
 * clean.  All processes share its entries, so init's tables lead to them.
 */
static bool
mark_dirty(vm_offset_t start, size_t size)
{
	struct vmspace *space = vmspace_acquire_ref(initproc);
	pt_entry_t *entry;
	size_t done;

	if (space == NULL)
		return (false);
	for (done = 0; done < size; done += PAGE_SIZE) {
		if ((entry = isolated_entry(space, start + done)) == NULL)
			break;
		atomic_set_long(entry, X86_PG_M);
	}
	vmspace_free(space);
	return (done >= size);
}

/* Unlike malloc(9)'s, this memory is never in the direct map, which user mode lacks. */
void *
hwpmc_store_alloc(size_t size)
{
	void *pages = kmem_malloc(size, M_WAITOK | M_ZERO);

	if (pages == NULL)
		return (NULL);
	pmap_pti_add_kva((vm_offset_t)pages, (vm_offset_t)pages + size, false);
	if (!pti || mark_dirty((vm_offset_t)pages, size))
		return (pages);
	hwpmc_store_free(pages, size);
	return (NULL);
}

void
hwpmc_store_free(void *pages, size_t size)
{
	pmap_pti_remove_kva((vm_offset_t)pages, (vm_offset_t)pages + size);
	kmem_free(pages, size);
}

/* For the PMU model: whether the current process's user mode would reach the address. */
bool
hwpmc_store_is_reachable(uint64_t address)
{
	const pt_entry_t needed = X86_PG_RW | X86_PG_A | X86_PG_M;
	pt_entry_t *entry = isolated_entry(curproc->p_vmspace, address);

	return (vmspace_pmap(curproc->p_vmspace)->pm_pmltopu == NULL ||
	    (entry != NULL && (*entry & needed) == needed));
}

/* vmm.ko sets the first before any CPU can run a guest.  Any hypervisor needs the second. */
bool
hwpmc_can_run_guests(void)
{
	return (vmm_resume_p != NULL || (rcr4() & CR4_VMXE) != 0);
}
