/* The answers and the error numbers of the calls that count nothing. */

#include "check.h"

#define NAMELESS(call) do { errno = 0; CHECK((call) == NULL && errno == EINVAL); } while (0)
#define NAMED(function, prefix, name) IS(function(prefix##name), #name)

static void
names(void)
{
	const char *skylake = "GenuineIntel-6-5E";
	int idx;

	NAMED(pmc_name_of_capability, PMC_CAP_, INTERRUPT);
	NAMED(pmc_name_of_capability, PMC_CAP_, PRECISE);
	NAMED(pmc_name_of_capability, PMC_CAP_, DOMWIDE);
	NAMED(pmc_name_of_class, PMC_CLASS_, IAP);
	NAMED(pmc_name_of_class, PMC_CLASS_, PPC970);
	NAMED(pmc_name_of_class, PMC_CLASS_, CMN600_PMU);
	NAMED(pmc_name_of_cputype, PMC_CPU_, AMD_K8);
	NAMED(pmc_name_of_cputype, PMC_CPU_, INTEL_ATOM_TREMONT);
	NAMED(pmc_name_of_cputype, PMC_CPU_, GENERIC);
	NAMED(pmc_name_of_cputype, PMC_CPU_, ARMV7_CORTEX_A17);
	NAMED(pmc_name_of_disposition, PMC_DISP_, THREAD);
	NAMED(pmc_name_of_mode, PMC_MODE_, TS);
	NAMED(pmc_name_of_state, PMC_STATE_, DELETED);
	IS(pmc_name_of_event(PMC_EV_TSC_TSC), "cycles");
	NAMELESS(pmc_name_of_capability(PMC_CAP_USER | PMC_CAP_READ));
	NAMELESS(pmc_name_of_capability(0));
	NAMELESS(pmc_name_of_capability(1 << 14));
	NAMELESS(pmc_name_of_class(4));
	NAMELESS(pmc_name_of_cputype(0x86));
	NAMELESS(pmc_name_of_disposition(PMC_DISP_UNKNOWN));
	NAMELESS(pmc_name_of_mode(4));
	NAMELESS(pmc_name_of_state(PMC_STATE_MAX));
	NAMELESS(pmc_name_of_event(PMC_EV_SOFT_LAST));

	CHECK((idx = pmc_pmu_idx_get_by_event(skylake, "mem_load_retired.l3_miss")) >= 0);
	IS(pmc_pmu_event_get_by_idx(skylake, idx), "MEM_LOAD_RETIRED.L3_MISS");
	CHECK(pmc_pmu_event_get_by_idx(skylake, 42) == NULL);
	CHECK(pmc_pmu_idx_get_by_event(skylake, "nonsense") == -1);
	CHECK(pmc_pmu_idx_get_by_event("nonsense", "instructions") == -1);
	CHECK(pmc_pmu_sample_rate_get("PAGE_FAULT.ALL") == 65536);
	CHECK(pmc_pmu_pmcallocate("nonsense", &(struct pmc_op_pmcallocate){ 0 }) == ENOENT);
}

static void
machine(void)
{
	const struct pmc_cpuinfo *cpus;
	struct pmc_driverstats before, after;
	struct pmc_pmcinfo *rows;
	struct pmc_info *row;
	const char **events;
	int count, found = 0;
	uint32_t caps;
	pmc_id_t id;

	CHECK(pmc_cpuinfo(&cpus) == 0 && pmc_ncpu() == sysconf(_SC_NPROCESSORS_CONF));
	CHECK(cpus->pm_classes[0].pm_class == PMC_CLASS_SOFT && cpus->pm_classes[0].pm_num == 16);
	CHECK(pmc_npmc(0) == (int)cpus->pm_npmc && pmc_name_of_cputype(cpus->pm_cputype) != NULL);
	/* Energy comes last, with a number of our own, and has no event table. */
	CHECK(pmc_pmu_enabled() == (cpus->pm_nclass > 2 && cpus->pm_classes[2].pm_class <= PMC_CLASS_LAST));
	FAILS(pmc_npmc(-1), EINVAL);
	FAILS(pmc_pmcinfo(pmc_ncpu(), &rows), EINVAL);
	FAILS(pmc_event_names_of_class(4, &events, &count), EINVAL);
	CHECK(pmc_event_names_of_class(PMC_CLASS_SOFT, &events, &count) == 0);
	while (count-- > 0)
		found += strcmp(events[count], "PAGE_FAULT.ALL") == 0;
	CHECK(found == 1);
	free(events);

	CHECK(pmc_get_driver_stats(&before) == 0 && pmc_disable(0, 5) == 0);
	CHECK(allocate("page-faults", PMC_MODE_TC, 0, &id) == 0 && pmc_attach(id, 0) == 0);
	CHECK(pmc_capabilities(id, &caps) == 0 && caps == cpus->pm_classes[0].pm_caps);
	CHECK(pmc_pmcinfo(0, &rows) == 0 && rows->pm_cpu == 0 && !rows->pm_pmcs[5].pm_enabled);
	row = &rows->pm_pmcs[PMC_ID_TO_ROWINDEX(id)];
	CHECK(row->pm_ownerpid == getpid() && row->pm_rowdisp == PMC_DISP_THREAD);
	IS(pmc_name_of_event(row->pm_event), "PAGE_FAULT.ALL");
	IS(rows->pm_pmcs[15].pm_name, "SOFT15");
	free(rows);
	FAILS(pmc_disable(0, PMC_ID_TO_ROWINDEX(id)), EBUSY);
	FAILS(pmc_enable(0, -1), EINVAL);
	CHECK(pmc_enable(0, 5) == 0 && pmc_release(id) == 0 && pmc_get_driver_stats(&after) == 0);
	CHECK(after.pm_syscall_errors - before.pm_syscall_errors == 2);
}

static void
refusals(void)
{
	pmc_value_t value;
	uint32_t word;
	pmc_id_t id, other;

	FAILS(pmc_release(0x12345), ESRCH);
	FAILS(allocate("nonsense", PMC_MODE_TC, 0, &id), EINVAL);
	FAILS(allocate("\xff", PMC_MODE_TC, 0, &id), EINVAL);
	FAILS(allocate("page-faults", 4, 0, &id), EINVAL);
	FAILS(allocate("page-faults", PMC_MODE_TC, 1 << 28, &id), EINVAL);
	FAILS(allocate("page-faults", PMC_MODE_SC, 0, &id), EINVAL);
	FAILS(pmc_allocate("page-faults", PMC_MODE_TC, 0, 0, &id, 0), EINVAL);
	FAILS(allocate("tsc", PMC_MODE_TS, 0, &id), EOPNOTSUPP);
	FAILS(allocate(NULL, PMC_MODE_TC, 0, &id), EFAULT);
	FAILS(allocate("page-faults", PMC_MODE_TC, 0, NULL), EFAULT);

	CHECK(pmc_allocate("page-faults", PMC_MODE_TC, 0, PMC_CPU_ANY, &id, 9) == 0);
	CHECK(pmc_read(id, &value) == 0 && value == 9);
	FAILS(pmc_read(id, NULL), EFAULT);
	FAILS(pmc_read(PMC_ID_INVALID, &value), EINVAL);
	FAILS(pmc_width(PMC_ID_INVALID, &word), EINVAL);
	FAILS(pmc_stop(id), EINVAL);
	FAILS(pmc_attach(id, -1), EINVAL);
	FAILS(pmc_attach(id, 0x7FFFFFF0), ESRCH);
	CHECK(pmc_attach(id, 0) == 0);
	FAILS(pmc_attach(id, 0), EEXIST);
	FAILS(pmc_get_msr(id, &word), ENOSYS);
	CHECK(pmc_start(id) == 0);
	FAILS(pmc_write(id, 0), EBUSY);
	FAILS(pmc_set(id, 0), EBUSY);
	CHECK(pmc_quality(id, &word) == 0 && (word == 0 || geteuid() != 0));
	CHECK(pmc_stop(id) == 0 && pmc_detach(id, 0) == 0);

	CHECK(allocate("page-faults", PMC_MODE_TC, PMC_F_LOG_PROCEXIT, &other) == 0);
	FAILS(pmc_start(other), EDOOFUS);
	FAILS(pmc_writelog(1), EINVAL);
	FAILS(pmc_flush_logfile(), EINVAL);
	FAILS(pmc_configure_logfile(-1), EINVAL);
	FAILS(pmc_configure_logfile(999), EBADF);
	FAILS(pmc_configure_logfile(fileno(fopen("/dev/null", "r"))), EBADF);
	CHECK(pmc_configure_logfile(fileno(fopen("calls.log", "w"))) == 0);
	FAILS(pmc_configure_logfile(1), EBUSY);
	CHECK(pmc_configure_logfile(-1) == 0 && pmc_release(other) == 0);
	FAILS(pmc_release(other), EINVAL);
	CHECK(pmc_release(id) == 0);
}

int
main(void)
{
	pmc_value_t value;

	FAILS(pmc_ncpu(), ENXIO);
	FAILS(pmc_read(0, &value), ENXIO);
	names();
	CHECK(pmc_init() == 0 && pmc_init() == 0);
	refusals();
	machine();
	return (0);
}
