/* The files that processes run. */

#include "shim.h"

#include <sys/limits.h>
#include <sys/malloc.h>
#include <sys/rwlock.h>
#include <sys/vnode.h>

#include <vm/vm.h>
#include <vm/pmap.h>
#include <vm/vm_extern.h>
#include <vm/vm_map.h>
#include <vm/vm_object.h>

/* Hands over a mapping with its file's path, and drops the file's reference. */
static void
hand_over(struct hwpmc_mapping *mapping, hwpmc_take_t *take, void *context)
{
	char *path, *buffer = NULL, *host_buffer = NULL;

	mapping->path = vn_fullpath(mapping->file, &path, &buffer) == 0 ?
	    path : "unknown";
	mapping->host_path = hwpmc_caller_is_jailed() &&
	    vn_fullpath_global(mapping->file, &path, &host_buffer) == 0 ?
	    path : mapping->path;
	take(context, mapping);
	free(host_buffer, M_TEMP);
	free(buffer, M_TEMP);
	vrele(mapping->file);
}

void
hwpmc_program(struct proc *p, hwpmc_take_t *take, void *context)
{
	struct hwpmc_mapping program = { 0 };

	PROC_LOCK(p);
	if ((program.file = p->p_textvp) != NULL)
		vref(program.file);
	PROC_UNLOCK(p);
	if (program.file != NULL)
		hand_over(&program, take, context);
}

/* Describes an entry of a locked map, if it maps a file for execution. */
static bool
describe(vm_map_entry_t entry, struct hwpmc_mapping *mapping)
{
	vm_object_t object = entry->object.vm_object, under;

	if ((entry->eflags & MAP_ENTRY_IS_SUB_MAP) != 0 || object == NULL ||
	    (entry->protection & VM_PROT_EXECUTE) == 0)
		return (false);
	mapping->start = entry->start;
	mapping->length = entry->end - entry->start;
	mapping->offset = entry->offset;
	VM_OBJECT_RLOCK(object);
	for (; (under = object->backing_object) != NULL; object = under) {
		mapping->offset += object->backing_object_offset;
		VM_OBJECT_RLOCK(under);
		VM_OBJECT_RUNLOCK(object);
	}
	if ((mapping->file = vm_object_vnode(object)) != NULL)
		vref(mapping->file);
	VM_OBJECT_RUNLOCK(object);
	return (mapping->file != NULL);
}

/* The map is not locked while a file is used, so each search starts anew. */
void
hwpmc_mappings(struct proc *p, uint64_t from, uint64_t to, hwpmc_take_t *take,
    void *context)
{
	struct hwpmc_mapping mapping;
	struct vmspace *space;
	vm_map_entry_t entry;
	vm_map_t map;
	bool found;

	if ((p->p_flag & P_KPROC) != 0 ||
	    (space = vmspace_acquire_ref(p)) == NULL)
		return;
	map = &space->vm_map;
	do {
		found = false;
		vm_map_lock_read(map);
		if (!vm_map_lookup_entry(map, from, &entry))
			entry = vm_map_entry_succ(entry);
		for (; !found && entry != &map->header && entry->start < to;
		    entry = vm_map_entry_succ(entry))
			found = describe(entry, &mapping);
		vm_map_unlock_read(map);
		if (found) {
			from = mapping.start + mapping.length;
			hand_over(&mapping, take, context);
		}
	} while (found && from < to);
	vmspace_free(space);
}

bool
hwpmc_read_file(struct vnode *file, uint64_t offset, void *to, size_t length)
{
	ssize_t left;

	return (length <= INT_MAX && offset <= OFF_MAX - length &&
	    vn_rdwr(UIO_READ, file, to, length, offset, UIO_SYSSPACE, 0,
	    curthread->td_ucred, NOCRED, &left, curthread) == 0 && left == 0);
}
