/* SPDX-License-Identifier: BSD-2-Clause */

/*
 * Performance counters on FreeBSD and Linux: see pmc(3).
 *
 * A function that returns int gives -1 and sets errno when it fails, unless it says otherwise.
 * With PMC_DEBUG=1 in the environment, the reason also goes to standard error.
 */

#ifndef _PMC_H_
#define _PMC_H_

#ifdef __FreeBSD__
#include <sys/param.h>
#include <sys/pmc.h>
#else
#include "pmc_types.h"
#endif

struct pmc_cpuinfo {
	enum pmc_cputype pm_cputype;
	uint32_t pm_ncpu;	/* one more than the highest CPU number */
	uint32_t pm_npmc;	/* rows on each CPU */
	uint32_t pm_nclass;	/* entries of pm_classes in use */
	struct pmc_classinfo pm_classes[PMC_CLASS_MAX];
};

struct pmc_pmcinfo {
	int32_t pm_cpu;
	__extension__ struct pmc_info pm_pmcs[];	/* one for each row */
};

/* Each figure wraps at 2^32. */
struct pmc_driverstats {
	unsigned int pm_intr_ignored;
	unsigned int pm_intr_processed;
	unsigned int pm_intr_bufferfull;
	unsigned int pm_syscalls;
	unsigned int pm_syscall_errors;
	unsigned int pm_buffer_requests;
	unsigned int pm_buffer_requests_failed;
	unsigned int pm_log_sweeps;
};

/* The marks of pmc_quality(), which FreeBSD's own library lacks. With none, a count is exact. */
#define PMC_Q_ESTIMATE		0x1	/* scaled up from a part of the time */
#define PMC_Q_USER_ONLY		0x2	/* Linux lets this user see no more */
#define PMC_Q_RESOURCE_USAGE	0x4	/* from getrusage(2), for want of a counter */
#define PMC_Q_INCOMPLETE	0x8	/* a process could not be followed */
#define PMC_Q_DISTURBED		0x10	/* events stray between CPUs' counters */

#ifdef __cplusplus
extern "C" {
#endif

/* Call this first. */
int pmc_init(void);

/* Counters. `cpu` is PMC_CPU_ANY in process mode. `count` is the first value or the period. */
int pmc_allocate(const char *specifier, enum pmc_mode mode, uint32_t flags, int cpu, pmc_id_t *id,
    uint64_t count);
int pmc_release(pmc_id_t id);
int pmc_attach(pmc_id_t id, pid_t pid);
int pmc_detach(pmc_id_t id, pid_t pid);
int pmc_start(pmc_id_t id);
int pmc_stop(pmc_id_t id);
int pmc_read(pmc_id_t id, pmc_value_t *value);
int pmc_quality(pmc_id_t id, uint32_t *marks);
int pmc_write(pmc_id_t id, pmc_value_t value);
int pmc_rw(pmc_id_t id, pmc_value_t value, pmc_value_t *old_value);
int pmc_set(pmc_id_t id, pmc_value_t count);
int pmc_capabilities(pmc_id_t id, uint32_t *caps);
int pmc_width(pmc_id_t id, uint32_t *bits);
int pmc_get_msr(pmc_id_t id, uint32_t *msr);

/* The process's log. A descriptor of -1 takes it away. */
int pmc_configure_logfile(int fd);
int pmc_writelog(uint32_t word);
int pmc_flush_logfile(void);
int pmc_close_logfile(void);

/* The machine. The caller frees `*rows` and `*names`, but not the names themselves. */
int pmc_ncpu(void);
int pmc_npmc(int cpu);
int pmc_cpuinfo(const struct pmc_cpuinfo **info);
int pmc_pmcinfo(int cpu, struct pmc_pmcinfo **rows);
int pmc_event_names_of_class(enum pmc_class of, const char ***names, int *count);
int pmc_enable(int cpu, int row);
int pmc_disable(int cpu, int row);
int pmc_get_driver_stats(struct pmc_driverstats *stats);

/* Names that last for ever, or NULL. */
const char *pmc_name_of_capability(enum pmc_caps value);
const char *pmc_name_of_class(enum pmc_class value);
const char *pmc_name_of_cputype(enum pmc_cputype value);
const char *pmc_name_of_disposition(enum pmc_disp value);
const char *pmc_name_of_event(enum pmc_event value);
const char *pmc_name_of_mode(enum pmc_mode value);
const char *pmc_name_of_state(enum pmc_state value);

/* The vendors' event tables. A null `cpuid` is this machine's, and a null `part` is in any name. */
int pmc_pmu_enabled(void);	/* 1 if the machine has hardware counters, else 0 */
void pmc_pmu_print_counters(const char *part);
void pmc_pmu_print_counter_desc(const char *part);
void pmc_pmu_print_counter_desc_long(const char *part);
void pmc_pmu_print_counter_full(const char *part);
uint64_t pmc_pmu_sample_rate_get(const char *name);
int pmc_pmu_idx_get_by_event(const char *cpuid, const char *name);
const char *pmc_pmu_event_get_by_idx(const char *cpuid, int idx);
int pmc_pmu_pmcallocate(const char *name, struct pmc_op_pmcallocate *request);	/* 0 or an errno */

#ifdef __cplusplus
}
#endif

#endif
