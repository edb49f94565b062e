/*
 * All that differs between FreeBSD's major releases, apart from the offsets
 * that their headers supply.
 *
 * A module that is loaded into another release must link there, so that it can
 * say what is wrong.  Each symbol that some release lacks is therefore weak.
 */

#ifndef HWPMC_RELEASE_H
#define HWPMC_RELEASE_H

/*
 * The kernels that link any release's module, and read its tables of sysctls
 * and start-up functions rightly.  Others refuse it by themselves.
 */
#define	HWPMC_LINKS_FROM	1402000
#define	HWPMC_LINKS_UP_TO	MAX(1599999, MODULE_KERNEL_MAXVER)

#if __FreeBSD_version < 1500000
/* _PHOLD() swaps a process in. */
#pragma weak faultin
#endif

#ifdef __amd64__
#include <sys/bus.h>

#include <vm/vm.h>
#include <vm/pmap.h>

#include <machine/intr_machdep.h>
#include <machine/md_var.h>

#include <x86/apicvar.h>

#if __FreeBSD_version >= 1500000
/* The direct map's address depends on the levels of paging. */
#pragma weak kva_layout
#pragma weak lapic_disable_pcint
#pragma weak lapic_enable_pcint
#pragma weak lapic_reenable_pcint
#pragma weak nmi_register_handler
#pragma weak nmi_remove_handler
#define	hwpmc_add_nmi_handler(handler)		nmi_register_handler(handler)
#define	hwpmc_remove_nmi_handler(handler)	nmi_remove_handler(handler)
#else
#pragma weak lapic_disable_pmc
#pragma weak lapic_enable_pmc
#pragma weak lapic_reenable_pmc
#define	lapic_disable_pcint			lapic_disable_pmc
#define	lapic_enable_pcint			lapic_enable_pmc
#define	lapic_reenable_pcint			lapic_reenable_pmc
#define	hwpmc_add_nmi_handler(handler)		(pmc_intr = (handler))
#define	hwpmc_remove_nmi_handler(handler)	(pmc_intr = NULL)
#endif
#endif

#endif
