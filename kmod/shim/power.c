/*
 * Suspend and resume.  The kernel's event handler for a resume runs after
 * programs have gone on, so the driver has a device, which is told before.
 */

#include "shim.h"

#include <sys/bus.h>

static device_t device;
static bool is_leaving;

static int
on_attach(device_t dev __unused)
{
	return (0);
}

static int
on_detach(device_t dev __unused)
{
	return (is_leaving ? 0 : EBUSY);
}

static int
on_suspend(device_t dev __unused)
{
	hwpmc_rs_suspend();
	return (0);
}

static int
on_resume(device_t dev __unused)
{
	hwpmc_rs_resume();
	return (0);
}

static device_method_t methods[] = {
	DEVMETHOD(device_attach, on_attach),
	DEVMETHOD(device_detach, on_detach),
	DEVMETHOD(device_suspend, on_suspend),
	DEVMETHOD(device_resume, on_resume),
	DEVMETHOD_END
};

static driver_t driver = { .name = PMC_MODULE_NAME, .methods = methods };

int
hwpmc_power_add(void)
{
	int error = ENOMEM;

	bus_topo_lock();
	is_leaving = false;
	device = device_add_child(root_bus, PMC_MODULE_NAME, 0);
	if (device != NULL) {
		device_quiet(device);
		if ((error = device_set_driver(device, &driver)) == 0)
			error = device_attach(device);
	}
	bus_topo_unlock();
	return (error);
}

/* This may follow an add that failed, or none. */
void
hwpmc_power_remove(void)
{
	bus_topo_lock();
	is_leaving = true;
	if (device != NULL)
		device_delete_child(root_bus, device);
	device = NULL;
	bus_topo_unlock();
}
