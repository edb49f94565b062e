/* A page that the driver writes and a process reads. */

#include "shim.h"

#include <sys/mman.h>
#include <sys/rwlock.h>

#include <vm/vm.h>
#include <vm/pmap.h>
#include <vm/vm_extern.h>
#include <vm/vm_map.h>
#include <vm/vm_object.h>
#include <vm/vm_page.h>
#include <vm/vm_pager.h>
#include <vm/vm_param.h>

#include <machine/md_var.h>

/*
 * The object is charged to the caller.  Once the page is unwired it is ordinary
 * memory, so a mapping that is kept pins nothing and needs none of this module.
 */
bool
hwpmc_page_new(struct hwpmc_page *page)
{
	page->object = vm_pager_allocate(OBJT_SWAP, NULL, PAGE_SIZE,
	    VM_PROT_DEFAULT, 0, curthread->td_ucred);
	if (page->object == NULL)
		return (false);
	if (vm_page_grab_valid_unlocked(&page->page, page->object, 0,
	    VM_ALLOC_NORMAL | VM_ALLOC_NOBUSY | VM_ALLOC_WIRED) != VM_PAGER_OK) {
		vm_object_deallocate(page->object);
		return (false);
	}
	page->memory = (void *)PHYS_TO_DMAP(VM_PAGE_TO_PHYS(page->page));
	return (true);
}

void
hwpmc_page_free(const struct hwpmc_page *page)
{
	vm_page_unwire(page->page, PQ_ACTIVE);
	vm_object_deallocate(page->object);
}

/* Returns the address, or 0. */
uint64_t
hwpmc_page_share(const struct hwpmc_page *page)
{
	vm_map_t map = &curproc->p_vmspace->vm_map;
	vm_offset_t address = 0;

	vm_object_reference(page->object);
	if (vm_mmap_object(map, &address, PAGE_SIZE, VM_PROT_READ, VM_PROT_READ,
	    MAP_SHARED | MAP_PREFAULT_READ, page->object, 0, FALSE,
	    curthread) != 0) {
		vm_object_deallocate(page->object);
		return (0);
	}
	vm_map_inherit(map, address, address + PAGE_SIZE, VM_INHERIT_ZERO);
	return (address);
}
