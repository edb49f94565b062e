/* Whether programs may read the counters. */

#include "shim.h"

#include <machine/md_var.h>
#include <machine/specialreg.h>

void
hwpmc_allow_user_reads(bool allowed)
{
	load_cr4((rcr4() & ~CR4_PCE) | (allowed ? CR4_PCE : 0));
}
