/* SPDX-License-Identifier: BSD-2-Clause */

/* Reading logs, ours or FreeBSD's, on any host: see pmc(3). It needs no driver and no pmc_init(). */

#ifndef _PMCLOG_H_
#define _PMCLOG_H_

#include <time.h>

#include "pmc.h"

#ifdef __FreeBSD__
#include <sys/pmclog.h>
#else
typedef uintptr_t uintfptr_t;

enum pmclog_type {
	PMCLOG_TYPE_CLOSELOG = 1, PMCLOG_TYPE_DROPNOTIFY, PMCLOG_TYPE_INITIALIZE,
	PMCLOG_TYPE_PMCALLOCATE = 5, PMCLOG_TYPE_PMCATTACH, PMCLOG_TYPE_PMCDETACH, PMCLOG_TYPE_PROCCSW,
	PMCLOG_TYPE_PROCEXEC, PMCLOG_TYPE_PROCEXIT, PMCLOG_TYPE_PROCFORK, PMCLOG_TYPE_SYSEXIT,
	PMCLOG_TYPE_USERDATA, PMCLOG_TYPE_MAP_IN, PMCLOG_TYPE_MAP_OUT, PMCLOG_TYPE_CALLCHAIN,
	PMCLOG_TYPE_PMCALLOCATEDYN, PMCLOG_TYPE_THR_CREATE, PMCLOG_TYPE_THR_EXIT, PMCLOG_TYPE_PROC_CREATE
};

/* The parts of pl_cpuflags. */
#define PMC_CC_F_USERSPACE				1
#define PMC_CALLCHAIN_CPUFLAGS_TO_USERMODE(flags)	((flags) & PMC_CC_F_USERSPACE)
#define PMC_CALLCHAIN_CPUFLAGS_TO_CPU(flags)		((flags) >> 16 & 0xFFFF)
#endif

/* The members of pl_u. Their arrays have FreeBSD's sizes on every system. */

struct pmclog_ev_initialize {
	uint32_t pl_version, pl_arch;
	uint64_t pl_tsc_freq;
	struct timespec pl_ts;
	char pl_cpuid[1024];
};

struct pmclog_ev_callchain {
	uint32_t pl_pid, pl_tid, pl_pmcid, pl_cpuflags, pl_cpuflags2, pl_npc;
	uintfptr_t pl_pc[PMC_CALLCHAIN_DEPTH_MAX];	/* the sampled address, then its callers */
};

struct pmclog_ev_pmcallocate {
	const char *pl_evname;
	uint64_t pl_rate;
	uint32_t pl_event, pl_flags;
	pmc_id_t pl_pmcid;
};

struct pmclog_ev_pmcallocatedyn {
	char pl_evname[PMC_NAME_MAX];
	uint32_t pl_event, pl_flags;
	pmc_id_t pl_pmcid;
};

struct pmclog_ev_procexec {
	pid_t pl_pid;
	pmc_id_t pl_pmcid;
	uintptr_t pl_baseaddr;	/* of the dynamic linker */
	uintptr_t pl_dynaddr;	/* added to the program's addresses */
	char pl_pathname[1024];
};

struct pmclog_ev_map_in { pid_t pl_pid; uintfptr_t pl_start; char pl_pathname[1024]; };
struct pmclog_ev_map_out { pid_t pl_pid; uintfptr_t pl_start, pl_end; };
struct pmclog_ev_pmcattach { pmc_id_t pl_pmcid; pid_t pl_pid; char pl_pathname[1024]; };
struct pmclog_ev_pmcdetach { pmc_id_t pl_pmcid; pid_t pl_pid; };
struct pmclog_ev_proccsw { pid_t pl_pid, pl_tid; pmc_id_t pl_pmcid; pmc_value_t pl_value; };
struct pmclog_ev_proccreate { pid_t pl_pid; uint32_t pl_flags; char pl_pcomm[20]; };
struct pmclog_ev_procexit { uint32_t pl_pid; pmc_id_t pl_pmcid; pmc_value_t pl_value; };
struct pmclog_ev_procfork { pid_t pl_oldpid, pl_newpid; };
struct pmclog_ev_sysexit { pid_t pl_pid; };
struct pmclog_ev_threadcreate { pid_t pl_tid, pl_pid; uint32_t pl_flags; char pl_tdname[20]; };
struct pmclog_ev_threadexit { pid_t pl_tid; };
struct pmclog_ev_userdata { uint32_t pl_userdata; };
__extension__ struct pmclog_ev_closelog {};
__extension__ struct pmclog_ev_dropnotify {};

enum pmclog_state {
	PMCLOG_OK,
	PMCLOG_EOF,		/* the file's end, or the log's closing record */
	PMCLOG_REQUIRE_DATA,	/* feed it, or wait for a descriptor that does not block */
	PMCLOG_ERROR		/* see errno */
};

struct pmclog_ev {
	enum pmclog_state pl_state;	/* unless this is PMCLOG_OK, the rest is not set */
	off_t pl_offset;		/* where the record ends */
	size_t pl_count;		/* its number, from 1 */
	struct timespec pl_ts;		/* tv_sec has its time, in ticks of pl_tsc_freq */
	enum pmclog_type pl_type;
	void *pl_data;			/* its bytes, until the next read */
	int pl_len;
	union {
		struct pmclog_ev_initialize pl_i;
		struct pmclog_ev_callchain pl_cc;
		struct pmclog_ev_pmcallocate pl_a;
		struct pmclog_ev_pmcallocatedyn pl_ad;
		struct pmclog_ev_procexec pl_x;
		struct pmclog_ev_map_in pl_mi;
		struct pmclog_ev_map_out pl_mo;
		struct pmclog_ev_pmcattach pl_t;
		struct pmclog_ev_pmcdetach pl_d;
		struct pmclog_ev_proccsw pl_c;
		struct pmclog_ev_proccreate pl_pc;
		struct pmclog_ev_procexit pl_e;
		struct pmclog_ev_procfork pl_f;
		struct pmclog_ev_sysexit pl_se;
		struct pmclog_ev_threadcreate pl_tc;
		struct pmclog_ev_threadexit pl_te;
		struct pmclog_ev_userdata pl_u;
		struct pmclog_ev_closelog pl_cl;
		struct pmclog_ev_dropnotify pl_dn;
	} pl_u;
};

/* For pmclog_open(): the bytes come from pmclog_feed(). */
#define PMCLOG_FD_NONE	(-1)

#ifdef __cplusplus
extern "C" {
#endif

void *pmclog_open(int fd);
int pmclog_feed(void *parser, char *data, int length);
int pmclog_read(void *parser, struct pmclog_ev *event);	/* 0 for a record, else see pl_state */
void pmclog_close(void *parser);	/* leaves the descriptor open */

#ifdef __cplusplus
}
#endif

#endif
