/* Whether programs may read the counters. */

#include "shim.h"

/* PMUSERENR_EL0's bits for the cycle counter and for the event counters. */
#define	USER_READS	(1 << 2 | 1 << 3)

/* The return to user mode makes this take effect. */
void
hwpmc_allow_user_reads(bool allowed)
{
	WRITE_SPECIALREG(pmuserenr_el0,
	    (READ_SPECIALREG(pmuserenr_el0) & ~USER_READS) |
	    (allowed ? USER_READS : 0));
}
