/* The driver's settings and statistics. */

#include "shim.h"

#include <sys/sysctl.h>

char hwpmc_cpuid[PMC_CPUID_LEN];
u_int hwpmc_basefreq;
u_int hwpmc_mincount = 1000;
u_int hwpmc_callchaindepth = 128;
u_int hwpmc_nsamples = 256;
u_int hwpmc_logbuffersize = 256;
u_int hwpmc_nbuffers = 32;
u_int hwpmc_usercounters = 8192;
u_int hwpmc_usermemory;
int hwpmc_unprivileged_syspmcs;

SYSCTL_DECL(_kern_hwpmc);
SYSCTL_STRING(_kern_hwpmc, OID_AUTO, cpuid, CTLFLAG_RD, hwpmc_cpuid, 0,
    "The CPU's vendor, family, model and stepping");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, basefreq, CTLFLAG_RD, &hwpmc_basefreq, 0,
    "The CPU's base frequency in MHz, or 0 if it is not known");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, mincount, CTLFLAG_RWTUN, &hwpmc_mincount, 0,
    "The shortest sampling period, except for clocks");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, callchaindepth, CTLFLAG_RDTUN,
    &hwpmc_callchaindepth, 0, "The most addresses in a call chain");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, nsamples, CTLFLAG_RDTUN, &hwpmc_nsamples, 0,
    "The samples that one CPU's NMIs can take between two clock ticks");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, logbuffersize, CTLFLAG_RWTUN,
    &hwpmc_logbuffersize, 0, "Kilobytes in each part of a new log's buffer");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, nbuffers_pcpu, CTLFLAG_RWTUN,
    &hwpmc_nbuffers, 0, "The parts in a new log's buffer");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, usercounters, CTLFLAG_RWTUN,
    &hwpmc_usercounters, 0, "The most counters of one user without privilege");
SYSCTL_UINT(_kern_hwpmc, OID_AUTO, usermemory, CTLFLAG_RWTUN, &hwpmc_usermemory,
    0, "The most kilobytes for such a user's counters and logs");
SYSCTL_INT(_security_bsd, OID_AUTO, unprivileged_syspmcs, CTLFLAG_RWTUN,
    &hwpmc_unprivileged_syspmcs, 0,
    "Any user outside a jail may count whole CPUs");

static struct sysctl_ctx_list sysctls;

static int
on_statistic(SYSCTL_HANDLER_ARGS)
{
	uint64_t value = hwpmc_rs_statistic(arg2);

	return (sysctl_handle_64(oidp, &value, 0, req));
}

void
hwpmc_statistics_add(void)
{
	/* In the order of hwpmc::Statistic. */
	static const char *const statistics[][2] = {
		{ "intr_ignored", "Interrupts that no counter raised" },
		{ "intr_processed", "Overflows and counted software events" },
		{ "syscalls", "System calls" },
		{ "syscall_errors", "System calls that failed" },
		{ "intr_bufferfull", "Samples that found their CPU's ring full" },
		{ "buffer_requests", "Records that were offered to a log" },
		{ "buffer_requests_failed", "Records that found no room" },
		{ "log_sweeps", "Clock ticks that moved samples to a log" },
		{ "merges", "Call chains that run from the kernel into a program" },
		{ "overwrites", "Samples that a later one replaced, which none does" },
	};
	struct sysctl_oid *node;

	sysctl_ctx_init(&sysctls);
	node = SYSCTL_ADD_NODE(&sysctls, SYSCTL_STATIC_CHILDREN(_kern_hwpmc),
	    OID_AUTO, "stats", CTLFLAG_RD | CTLFLAG_MPSAFE, NULL,
	    "The driver's statistics");
	for (size_t i = 0; node != NULL && i < nitems(statistics); i++)
		SYSCTL_ADD_PROC(&sysctls, SYSCTL_CHILDREN(node), OID_AUTO,
		    statistics[i][0], CTLTYPE_U64 | CTLFLAG_RD | CTLFLAG_MPSAFE,
		    NULL, i, on_statistic, "QU", statistics[i][1]);
}

void
hwpmc_statistics_remove(void)
{
	sysctl_ctx_free(&sysctls);
}
