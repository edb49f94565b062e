/* What programs are compiled against, on a 64-bit system. Lines may be added, but none may change. */

#include <stddef.h>

#include <pmclog.h>

#define IS(expression, value)	_Static_assert((expression) == (value), #expression)
#define SAME(one, other)	_Static_assert(__builtin_types_compatible_p(one, other), #one)
#define AT(offset, type, member) \
	IS(offsetof(T, member), offset); SAME(__typeof__(((T *)0)->member), type)
/* The pointer makes the linker look for it. */
#define FUNCTION(result, name, ...) \
	SAME(__typeof__(name), result(__VA_ARGS__)); __typeof__(name) *const has_##name = name

SAME(pmc_id_t, uint32_t); SAME(pmc_value_t, uint64_t); SAME(uintfptr_t, uintptr_t);

FUNCTION(int, pmc_init, void);
FUNCTION(int, pmc_allocate, const char *, enum pmc_mode, uint32_t, int, pmc_id_t *, uint64_t);
FUNCTION(int, pmc_release, pmc_id_t);
FUNCTION(int, pmc_attach, pmc_id_t, pid_t);
FUNCTION(int, pmc_detach, pmc_id_t, pid_t);
FUNCTION(int, pmc_start, pmc_id_t);
FUNCTION(int, pmc_stop, pmc_id_t);
FUNCTION(int, pmc_read, pmc_id_t, pmc_value_t *);
FUNCTION(int, pmc_quality, pmc_id_t, uint32_t *);
FUNCTION(int, pmc_write, pmc_id_t, pmc_value_t);
FUNCTION(int, pmc_rw, pmc_id_t, pmc_value_t, pmc_value_t *);
FUNCTION(int, pmc_set, pmc_id_t, pmc_value_t);
FUNCTION(int, pmc_capabilities, pmc_id_t, uint32_t *);
FUNCTION(int, pmc_width, pmc_id_t, uint32_t *);
FUNCTION(int, pmc_get_msr, pmc_id_t, uint32_t *);
FUNCTION(int, pmc_configure_logfile, int);
FUNCTION(int, pmc_writelog, uint32_t);
FUNCTION(int, pmc_flush_logfile, void);
FUNCTION(int, pmc_close_logfile, void);
FUNCTION(int, pmc_ncpu, void);
FUNCTION(int, pmc_npmc, int);
FUNCTION(int, pmc_cpuinfo, const struct pmc_cpuinfo **);
FUNCTION(int, pmc_pmcinfo, int, struct pmc_pmcinfo **);
FUNCTION(int, pmc_event_names_of_class, enum pmc_class, const char ***, int *);
FUNCTION(int, pmc_enable, int, int);
FUNCTION(int, pmc_disable, int, int);
FUNCTION(int, pmc_get_driver_stats, struct pmc_driverstats *);
FUNCTION(const char *, pmc_name_of_capability, enum pmc_caps);
FUNCTION(const char *, pmc_name_of_class, enum pmc_class);
FUNCTION(const char *, pmc_name_of_cputype, enum pmc_cputype);
FUNCTION(const char *, pmc_name_of_disposition, enum pmc_disp);
FUNCTION(const char *, pmc_name_of_event, enum pmc_event);
FUNCTION(const char *, pmc_name_of_mode, enum pmc_mode);
FUNCTION(const char *, pmc_name_of_state, enum pmc_state);
FUNCTION(int, pmc_pmu_enabled, void);
FUNCTION(void, pmc_pmu_print_counters, const char *);
FUNCTION(void, pmc_pmu_print_counter_desc, const char *);
FUNCTION(void, pmc_pmu_print_counter_desc_long, const char *);
FUNCTION(void, pmc_pmu_print_counter_full, const char *);
FUNCTION(uint64_t, pmc_pmu_sample_rate_get, const char *);
FUNCTION(int, pmc_pmu_idx_get_by_event, const char *, const char *);
FUNCTION(const char *, pmc_pmu_event_get_by_idx, const char *, int);
FUNCTION(int, pmc_pmu_pmcallocate, const char *, struct pmc_op_pmcallocate *);
FUNCTION(void *, pmclog_open, int);
FUNCTION(int, pmclog_feed, void *, char *, int);
FUNCTION(int, pmclog_read, void *, struct pmclog_ev *);
FUNCTION(void, pmclog_close, void *);

IS(PMC_VERSION_MAJOR, 10); IS(PMC_VERSION_MINOR, 0); IS(PMC_VERSION_PATCH, 0);
IS(PMC_VERSION, 0xA000000); IS(PMC_NAME_MAX, 0x40); IS(PMC_CPUID_LEN, 0x40); IS(PMC_CLASS_MAX, 8);
IS(PMC_CALLCHAIN_DEPTH_MAX, 0x200); IS(PMC_CPU_ANY, -1); IS(PMC_ID_INVALID, 0xFFFFFFFF);
IS(PMC_MODE_SS, 0); IS(PMC_MODE_SC, 1); IS(PMC_MODE_TS, 2); IS(PMC_MODE_TC, 3);
IS(PMC_MODE_FIRST, 0); IS(PMC_MODE_LAST, 3); IS(PMC_F_DESCENDANTS, 2); IS(PMC_F_LOG_PROCCSW, 4);
IS(PMC_F_LOG_PROCEXIT, 8); IS(PMC_F_CALLCHAIN, 0x80); IS(PMC_F_USERCALLCHAIN, 0x100);
IS(PMC_F_EV_PMU, 0x200); IS(PMC_CAP_INTERRUPT, 1); IS(PMC_CAP_USER, 2); IS(PMC_CAP_SYSTEM, 4);
IS(PMC_CAP_EDGE, 8); IS(PMC_CAP_THRESHOLD, 16); IS(PMC_CAP_READ, 0x20); IS(PMC_CAP_WRITE, 0x40);
IS(PMC_CAP_INVERT, 0x80); IS(PMC_CAP_QUALIFIER, 0x100); IS(PMC_CAP_PRECISE, 0x200);
IS(PMC_CAP_TAGGING, 0x400); IS(PMC_CAP_CASCADE, 0x800); IS(PMC_CAP_SYSWIDE, 0x1000);
IS(PMC_CAP_DOMWIDE, 0x2000); IS(PMC_CAP_FIRST, 1); IS(PMC_CAP_LAST, 0x2000); IS(PMC_CLASS_TSC, 0);
IS(PMC_CLASS_K7, 1); IS(PMC_CLASS_K8, 2); IS(PMC_CLASS_IAF, 6); IS(PMC_CLASS_IAP, 7);
IS(PMC_CLASS_UCF, 8); IS(PMC_CLASS_UCP, 9); IS(PMC_CLASS_XSCALE, 10); IS(PMC_CLASS_PPC7450, 13);
IS(PMC_CLASS_PPC970, 14); IS(PMC_CLASS_SOFT, 15); IS(PMC_CLASS_ARMV7, 16); IS(PMC_CLASS_ARMV8, 17);
IS(PMC_CLASS_E500, 19); IS(PMC_CLASS_POWER8, 21); IS(PMC_CLASS_DMC620_PMU_CD2, 22);
IS(PMC_CLASS_DMC620_PMU_C, 23); IS(PMC_CLASS_CMN600_PMU, 24); IS(PMC_CLASS_FIRST, 0);
IS(PMC_CLASS_LAST, 24); IS(PMC_CPU_AMD_K7, 0); IS(PMC_CPU_AMD_K8, 1); IS(PMC_CPU_INTEL_CORE, 0x87);
IS(PMC_CPU_INTEL_CORE2, 0x88); IS(PMC_CPU_INTEL_CORE2EXTREME, 0x89); IS(PMC_CPU_INTEL_ATOM, 0x8A);
IS(PMC_CPU_INTEL_COREI7, 0x8B); IS(PMC_CPU_INTEL_WESTMERE, 0x8C);
IS(PMC_CPU_INTEL_SANDYBRIDGE, 0x8D); IS(PMC_CPU_INTEL_IVYBRIDGE, 0x8E);
IS(PMC_CPU_INTEL_SANDYBRIDGE_XEON, 0x8F); IS(PMC_CPU_INTEL_IVYBRIDGE_XEON, 0x90);
IS(PMC_CPU_INTEL_HASWELL, 0x91); IS(PMC_CPU_INTEL_ATOM_SILVERMONT, 0x92);
IS(PMC_CPU_INTEL_NEHALEM_EX, 0x93); IS(PMC_CPU_INTEL_WESTMERE_EX, 0x94);
IS(PMC_CPU_INTEL_HASWELL_XEON, 0x95); IS(PMC_CPU_INTEL_BROADWELL, 0x96);
IS(PMC_CPU_INTEL_BROADWELL_XEON, 0x97); IS(PMC_CPU_INTEL_SKYLAKE, 0x98);
IS(PMC_CPU_INTEL_SKYLAKE_XEON, 0x99); IS(PMC_CPU_INTEL_ATOM_GOLDMONT, 0x9A);
IS(PMC_CPU_INTEL_ICELAKE, 0x9B); IS(PMC_CPU_INTEL_ICELAKE_XEON, 0x9C);
IS(PMC_CPU_INTEL_ALDERLAKE, 0x9D); IS(PMC_CPU_INTEL_ATOM_GOLDMONT_P, 0x9E);
IS(PMC_CPU_INTEL_ATOM_TREMONT, 0x9F); IS(PMC_CPU_INTEL_XSCALE, 0x100); IS(PMC_CPU_PPC_7450, 0x300);
IS(PMC_CPU_PPC_E500, 0x340); IS(PMC_CPU_PPC_970, 0x380); IS(PMC_CPU_PPC_POWER8, 0x390);
IS(PMC_CPU_GENERIC, 0x400); IS(PMC_CPU_ARMV7_CORTEX_A5, 0x500); IS(PMC_CPU_ARMV7_CORTEX_A7, 0x501);
IS(PMC_CPU_ARMV7_CORTEX_A8, 0x502); IS(PMC_CPU_ARMV7_CORTEX_A9, 0x503);
IS(PMC_CPU_ARMV7_CORTEX_A15, 0x504); IS(PMC_CPU_ARMV7_CORTEX_A17, 0x505);
IS(PMC_CPU_ARMV8_CORTEX_A53, 0x600); IS(PMC_CPU_ARMV8_CORTEX_A57, 0x601);
IS(PMC_CPU_ARMV8_CORTEX_A76, 0x602); IS(PMC_CPU_FIRST, 0); IS(PMC_CPU_LAST, 0x602);
IS(PMC_DISP_STANDALONE, 0); IS(PMC_DISP_FREE, 1); IS(PMC_DISP_THREAD, 2); IS(PMC_DISP_UNKNOWN, 3);
IS(PMC_DISP_FIRST, 0); IS(PMC_DISP_LAST, 2); IS(PMC_STATE_DISABLED, 0); IS(PMC_STATE_FREE, 1);
IS(PMC_STATE_ALLOCATED, 2); IS(PMC_STATE_STOPPED, 3); IS(PMC_STATE_RUNNING, 4);
IS(PMC_STATE_DELETED, 5); IS(PMC_STATE_MAX, 6); IS(PMC_STATE_FIRST, 0); IS(PMC_STATE_LAST, 5);
IS(PMC_EV_TSC_TSC, 0x1000); IS(PMC_EV_SOFT_FIRST, 0x20000); IS(PMC_EV_SOFT_LAST, 0x20FFF);
IS(PMC_EVENT_FIRST, 0x1000); IS(PMC_EVENT_LAST, 0x20FFF); IS(PMC_Q_ESTIMATE, 1);
IS(PMC_Q_USER_ONLY, 2); IS(PMC_Q_RESOURCE_USAGE, 4); IS(PMC_Q_INCOMPLETE, 8); IS(PMC_Q_DISTURBED, 16);
IS(PMCLOG_TYPE_CLOSELOG, 1); IS(PMCLOG_TYPE_DROPNOTIFY, 2); IS(PMCLOG_TYPE_INITIALIZE, 3);
IS(PMCLOG_TYPE_PMCALLOCATE, 5); IS(PMCLOG_TYPE_PMCATTACH, 6); IS(PMCLOG_TYPE_PMCDETACH, 7);
IS(PMCLOG_TYPE_PROCCSW, 8); IS(PMCLOG_TYPE_PROCEXEC, 9); IS(PMCLOG_TYPE_PROCEXIT, 10);
IS(PMCLOG_TYPE_PROCFORK, 11); IS(PMCLOG_TYPE_SYSEXIT, 12); IS(PMCLOG_TYPE_USERDATA, 13);
IS(PMCLOG_TYPE_MAP_IN, 14); IS(PMCLOG_TYPE_MAP_OUT, 15); IS(PMCLOG_TYPE_CALLCHAIN, 16);
IS(PMCLOG_TYPE_PMCALLOCATEDYN, 17); IS(PMCLOG_TYPE_THR_CREATE, 18); IS(PMCLOG_TYPE_THR_EXIT, 19);
IS(PMCLOG_TYPE_PROC_CREATE, 20); IS(PMC_CC_F_USERSPACE, 1); IS(PMCLOG_OK, 0); IS(PMCLOG_EOF, 1);
IS(PMCLOG_REQUIRE_DATA, 2); IS(PMCLOG_ERROR, 3); IS(PMCLOG_FD_NONE, -1);

IS(PMC_ID_MAKE_ID(0x123, 1, 7, 21), 0x12310715);
IS(PMC_ID_TO_CPU(0x12310715), 0x123); IS(PMC_ID_TO_MODE(0x12310715), 1);
IS(PMC_ID_TO_CLASS(0x12310715), 7); IS(PMC_ID_TO_ROWINDEX(0x12310715), 21);
IS(PMC_CALLCHAIN_CPUFLAGS_TO_CPU(0x50001), 5); IS(PMC_CALLCHAIN_CPUFLAGS_TO_USERMODE(0x50001), 1);
#define MODES(is)	(is(0) | is(1) << 1 | is(2) << 2 | is(3) << 3)
IS(MODES(PMC_IS_SYSTEM_MODE), 0x3); IS(MODES(PMC_IS_VIRTUAL_MODE), 0xC);
IS(MODES(PMC_IS_SAMPLING_MODE), 0x5); IS(MODES(PMC_IS_COUNTING_MODE), 0xA);

#define T struct pmc_classinfo
IS(sizeof(T), 16); AT(0, enum pmc_class, pm_class); AT(4, uint32_t, pm_caps);
AT(8, uint32_t, pm_width); AT(12, uint32_t, pm_num);
#undef T

#define T struct pmc_info
IS(sizeof(T), 104); AT(0, char[PMC_NAME_MAX], pm_name); AT(64, enum pmc_class, pm_class);
AT(68, int, pm_enabled); AT(72, enum pmc_disp, pm_rowdisp); AT(76, pid_t, pm_ownerpid);
AT(80, enum pmc_mode, pm_mode); AT(84, enum pmc_event, pm_event); AT(88, uint32_t, pm_flags);
AT(96, pmc_value_t, pm_reloadcount);
#undef T

#define T struct pmc_md_amd_op_pmcallocate
IS(sizeof(T), 16); AT(0, uint64_t, pm_amd_config); AT(8, uint32_t, pm_amd_sub_class);
#undef T

#define T struct pmc_md_iap_op_pmcallocate
IS(sizeof(T), 16); AT(0, uint64_t, pm_iap_config); AT(8, uint64_t, pm_iap_rsp);
#undef T

#define T union pmc_md_op_pmcallocate
IS(sizeof(T), 32); AT(0, struct pmc_md_amd_op_pmcallocate, pm_amd);
AT(0, struct pmc_md_iap_op_pmcallocate, pm_iap);
#undef T

#define T struct pmc_op_pmcallocate
IS(sizeof(T), 72); AT(0, uint32_t, pm_caps); AT(4, uint32_t, pm_cpu);
AT(8, enum pmc_class, pm_class); AT(12, enum pmc_event, pm_ev); AT(16, uint32_t, pm_flags);
AT(20, enum pmc_mode, pm_mode); AT(24, pmc_id_t, pm_pmcid); AT(32, pmc_value_t, pm_count);
AT(40, union pmc_md_op_pmcallocate, pm_md);
#undef T

#define T struct pmc_cpuinfo
IS(sizeof(T), 144); AT(0, enum pmc_cputype, pm_cputype); AT(4, uint32_t, pm_ncpu);
AT(8, uint32_t, pm_npmc); AT(12, uint32_t, pm_nclass);
AT(16, struct pmc_classinfo[PMC_CLASS_MAX], pm_classes);
#undef T

#define T struct pmc_pmcinfo
IS(sizeof(T), 8); AT(0, int32_t, pm_cpu); AT(8, struct pmc_info[], pm_pmcs);
#undef T

#define T struct pmc_driverstats
IS(sizeof(T), 32); AT(0, unsigned int, pm_intr_ignored); AT(4, unsigned int, pm_intr_processed);
AT(8, unsigned int, pm_intr_bufferfull); AT(12, unsigned int, pm_syscalls);
AT(16, unsigned int, pm_syscall_errors); AT(20, unsigned int, pm_buffer_requests);
AT(24, unsigned int, pm_buffer_requests_failed); AT(28, unsigned int, pm_log_sweeps);
#undef T

#define T struct pmclog_ev_initialize
IS(sizeof(T), 1056); AT(0, uint32_t, pl_version); AT(4, uint32_t, pl_arch);
AT(8, uint64_t, pl_tsc_freq); AT(16, struct timespec, pl_ts); AT(32, char[1024], pl_cpuid);
#undef T

#define T struct pmclog_ev_callchain
IS(sizeof(T), 4120); AT(0, uint32_t, pl_pid); AT(4, uint32_t, pl_tid); AT(8, uint32_t, pl_pmcid);
AT(12, uint32_t, pl_cpuflags); AT(16, uint32_t, pl_cpuflags2); AT(20, uint32_t, pl_npc);
AT(24, uintfptr_t[PMC_CALLCHAIN_DEPTH_MAX], pl_pc);
#undef T

#define T struct pmclog_ev_pmcallocate
IS(sizeof(T), 32); AT(0, const char *, pl_evname); AT(8, uint64_t, pl_rate);
AT(16, uint32_t, pl_event); AT(20, uint32_t, pl_flags); AT(24, pmc_id_t, pl_pmcid);
#undef T

#define T struct pmclog_ev_pmcallocatedyn
IS(sizeof(T), 76); AT(0, char[PMC_NAME_MAX], pl_evname); AT(64, uint32_t, pl_event);
AT(68, uint32_t, pl_flags); AT(72, pmc_id_t, pl_pmcid);
#undef T

#define T struct pmclog_ev_procexec
IS(sizeof(T), 1048); AT(0, pid_t, pl_pid); AT(4, pmc_id_t, pl_pmcid); AT(8, uintptr_t, pl_baseaddr);
AT(16, uintptr_t, pl_dynaddr); AT(24, char[1024], pl_pathname);
#undef T

#define T struct pmclog_ev_map_in
IS(sizeof(T), 1040); AT(0, pid_t, pl_pid); AT(8, uintfptr_t, pl_start);
AT(16, char[1024], pl_pathname);
#undef T

#define T struct pmclog_ev_map_out
IS(sizeof(T), 24); AT(0, pid_t, pl_pid); AT(8, uintfptr_t, pl_start); AT(16, uintfptr_t, pl_end);
#undef T

#define T struct pmclog_ev_pmcattach
IS(sizeof(T), 1032); AT(0, pmc_id_t, pl_pmcid); AT(4, pid_t, pl_pid);
AT(8, char[1024], pl_pathname);
#undef T

#define T struct pmclog_ev_pmcdetach
IS(sizeof(T), 8); AT(0, pmc_id_t, pl_pmcid); AT(4, pid_t, pl_pid);
#undef T

#define T struct pmclog_ev_proccsw
IS(sizeof(T), 24); AT(0, pid_t, pl_pid); AT(4, pid_t, pl_tid); AT(8, pmc_id_t, pl_pmcid);
AT(16, pmc_value_t, pl_value);
#undef T

#define T struct pmclog_ev_proccreate
IS(sizeof(T), 28); AT(0, pid_t, pl_pid); AT(4, uint32_t, pl_flags); AT(8, char[20], pl_pcomm);
#undef T

#define T struct pmclog_ev_procexit
IS(sizeof(T), 16); AT(0, uint32_t, pl_pid); AT(4, pmc_id_t, pl_pmcid); AT(8, pmc_value_t, pl_value);
#undef T

#define T struct pmclog_ev_procfork
IS(sizeof(T), 8); AT(0, pid_t, pl_oldpid); AT(4, pid_t, pl_newpid);
#undef T

#define T struct pmclog_ev_sysexit
IS(sizeof(T), 4); AT(0, pid_t, pl_pid);
#undef T

#define T struct pmclog_ev_threadcreate
IS(sizeof(T), 32); AT(0, pid_t, pl_tid); AT(4, pid_t, pl_pid); AT(8, uint32_t, pl_flags);
AT(12, char[20], pl_tdname);
#undef T

#define T struct pmclog_ev_threadexit
IS(sizeof(T), 4); AT(0, pid_t, pl_tid);
#undef T

#define T struct pmclog_ev_userdata
IS(sizeof(T), 4); AT(0, uint32_t, pl_userdata);
#undef T

#define T struct pmclog_ev
IS(sizeof(T), 4184); AT(0, enum pmclog_state, pl_state); AT(8, off_t, pl_offset);
AT(16, size_t, pl_count); AT(24, struct timespec, pl_ts); AT(40, enum pmclog_type, pl_type);
AT(48, void *, pl_data); AT(56, int, pl_len); AT(64, struct pmclog_ev_initialize, pl_u.pl_i);
AT(64, struct pmclog_ev_callchain, pl_u.pl_cc); AT(64, struct pmclog_ev_pmcallocate, pl_u.pl_a);
AT(64, struct pmclog_ev_pmcallocatedyn, pl_u.pl_ad); AT(64, struct pmclog_ev_procexec, pl_u.pl_x);
AT(64, struct pmclog_ev_map_in, pl_u.pl_mi); AT(64, struct pmclog_ev_map_out, pl_u.pl_mo);
AT(64, struct pmclog_ev_pmcattach, pl_u.pl_t); AT(64, struct pmclog_ev_pmcdetach, pl_u.pl_d);
AT(64, struct pmclog_ev_proccsw, pl_u.pl_c); AT(64, struct pmclog_ev_proccreate, pl_u.pl_pc);
AT(64, struct pmclog_ev_procexit, pl_u.pl_e); AT(64, struct pmclog_ev_procfork, pl_u.pl_f);
AT(64, struct pmclog_ev_sysexit, pl_u.pl_se); AT(64, struct pmclog_ev_threadcreate, pl_u.pl_tc);
AT(64, struct pmclog_ev_threadexit, pl_u.pl_te); AT(64, struct pmclog_ev_userdata, pl_u.pl_u);
AT(64, struct pmclog_ev_closelog, pl_u.pl_cl); AT(64, struct pmclog_ev_dropnotify, pl_u.pl_dn);
#undef T

int
main(void)
{
	return (0);
}
