/* The kernel's own files: itself and its modules. */

#include "shim.h"

#include <sys/limits.h>
#include <sys/linker.h>

#ifdef __amd64__
/* Modules lie above the kernel. */
extern char _end[];
#define	IS_KERNELS(address)	((address) < (uintptr_t)_end)
#else
/* A module is a shared object here, and so has an _end of its own. */
#define	IS_KERNELS(address)	false
#endif

/*
 * An unload holds the linker's lock while it waits for system calls to end, so
 * none may be waiting for that lock.  This counts those that have or want it,
 * or is UNLOADING.
 */
#define	UNLOADING	UINT_MAX
static u_int visitors;

static void
each_file(linker_predicate_t *visit, void *argument)
{
	u_int seen = atomic_load_int(&visitors);

	do {
		if (seen == UNLOADING)
			return;
	} while (!atomic_fcmpset_int(&visitors, &seen, seen + 1));
	linker_file_foreach(visit, argument);
	atomic_subtract_int(&visitors, 1);
}

/* Returns whether there was no visitor.  If so, none is let in any more. */
bool
hwpmc_leave_linker(void)
{
	return (atomic_cmpset_int(&visitors, 0, UNLOADING));
}

void
hwpmc_file_mapping(struct linker_file *file, hwpmc_take_t *take, void *context)
{
	take(context, &(struct hwpmc_mapping){ .start = (uintptr_t)file->address,
	    .length = file->size, .path = file->pathname,
	    .host_path = file->pathname });
}

struct listing {
	hwpmc_take_t	*take;
	void		*context;
};

static int
list_file(linker_file_t file, void *argument)
{
	struct listing *listing = argument;

	hwpmc_file_mapping(file, listing->take, listing->context);
	return (0);
}

void
hwpmc_kernel_mappings(hwpmc_take_t *take, void *context)
{
	each_file(list_file, &(struct listing){ take, context });
}

struct hold {
	uintptr_t	address;
	void		(*work)(void *);
	void		*context;
};

/*
 * An unload lets go of the linker's lock only after it has cleared the flag,
 * and a load sets the flag last.
 */
static int
hold_file(linker_file_t file, void *argument)
{
	struct hold *hold = argument;

	if ((file->flags & LINKER_FILE_LINKED) == 0 &&
	    hold->address - (uintptr_t)file->address < file->size)
		return (1);
	if (TAILQ_NEXT(file, link) == NULL)
		hold->work(hold->context);
	return (0);
}

/* Runs `work` while the file that has this address stays, unless it is coming or going. */
void
hwpmc_hold_file(uintptr_t address, void (*work)(void *), void *context)
{
	if (IS_KERNELS(address))
		work(context);
	else
		each_file(hold_file, &(struct hold){ address, work, context });
}
