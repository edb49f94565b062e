/* The overflow interrupt, which is an NMI from the local APIC. */

#include "shim.h"

static bool is_enabled;

static int
on_nmi(struct trapframe *trap)
{
	struct hwpmc_frame frame = hwpmc_frame(trap);

	return (hwpmc_rs_interrupt(curcpu, &frame));
}

void
hwpmc_interrupt_add(void)
{
	hwpmc_add_nmi_handler(on_nmi);
}

/* A CPU can still be in the handler until it has answered a cross-call. */
void
hwpmc_interrupt_remove(void)
{
	hwpmc_remove_nmi_handler(on_nmi);
}

/*
 * Returns whether the interrupt is enabled now.  Other drivers may share it,
 * and the kernel counts its users, so only a call that succeeded is undone.
 */
bool
hwpmc_interrupt_enable(bool wanted)
{
	if (is_enabled && !wanted)
		lapic_disable_pcint();
	is_enabled = wanted && (is_enabled || lapic_enable_pcint() != 0);
	return (is_enabled);
}

/* The APIC masks the interrupt each time that it delivers it. */
void
hwpmc_interrupt_unmask(void)
{
	if (is_enabled)
		lapic_reenable_pcint();
}
