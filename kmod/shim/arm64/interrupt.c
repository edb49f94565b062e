/* The overflow interrupt, which the kernel's pmu device takes and passes on. */

#include "shim.h"

#include <sys/bus.h>

static int
on_interrupt(struct trapframe *trap)
{
	struct hwpmc_frame frame = hwpmc_frame(trap);

	return (hwpmc_rs_interrupt(curcpu, &frame));
}

void
hwpmc_interrupt_add(void)
{
	pmc_intr = on_interrupt;
}

/* A CPU can still be in the handler until it has answered a cross-call. */
void
hwpmc_interrupt_remove(void)
{
	pmc_intr = NULL;
}

/*
 * The device keeps its interrupt enabled.  It has attached only if the firmware
 * says which interrupt that is.
 */
bool
hwpmc_interrupt_enable(bool wanted)
{
	devclass_t class;
	device_t device;
	bool is_attached;

	bus_topo_lock();
	class = devclass_find("pmu");
	device = class != NULL ? devclass_get_device(class, 0) : NULL;
	is_attached = device != NULL && device_is_attached(device);
	bus_topo_unlock();
	return (wanted && is_attached);
}

/* Delivering the interrupt does not mask it. */
void
hwpmc_interrupt_unmask(void)
{
}
