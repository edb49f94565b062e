/* SPDX-License-Identifier: BSD-2-Clause */

/* For <pmc.h> on Linux: the types and numbers that FreeBSD has in <sys/pmc.h>. */

#ifndef _PMC_TYPES_H_
#define _PMC_TYPES_H_

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

/* FreeBSD's own error numbers. The library gives the first as EINVAL, and never the second. */
#ifndef EDOOFUS
#define EDOOFUS		EINVAL
#endif
#ifndef EPROGMISMATCH
#define EPROGMISMATCH	EPROTO
#endif

#define PMC_VERSION_MAJOR	10
#define PMC_VERSION_MINOR	0
#define PMC_VERSION_PATCH	0
#define PMC_VERSION		0x0A000000

#define PMC_NAME_MAX		64
#define PMC_CPUID_LEN		64
#define PMC_CLASS_MAX		8
#define PMC_CALLCHAIN_DEPTH_MAX	512
#define PMC_CPU_ANY		(-1)

typedef uint32_t pmc_id_t;
typedef uint64_t pmc_value_t;

#define PMC_ID_INVALID		0xFFFFFFFFu
#define PMC_ID_TO_CPU(id)	((id) >> 20 & 0xFFF)
#define PMC_ID_TO_MODE(id)	((id) >> 16 & 0xF)
#define PMC_ID_TO_CLASS(id)	((id) >> 8 & 0xFF)
#define PMC_ID_TO_ROWINDEX(id)	((id) & 0xFF)
#define PMC_ID_MAKE_ID(cpu, mode, cls, row) \
	(((cpu) & 0xFFFu) << 20 | ((mode) & 0xFu) << 16 | ((cls) & 0xFFu) << 8 | ((row) & 0xFFu))

enum pmc_mode {
	PMC_MODE_SS,	/* samples a CPU */
	PMC_MODE_SC,	/* counts on a CPU */
	PMC_MODE_TS,	/* samples processes */
	PMC_MODE_TC	/* counts in processes */
};
#define PMC_MODE_FIRST			PMC_MODE_SS
#define PMC_MODE_LAST			PMC_MODE_TC
#define PMC_IS_SYSTEM_MODE(mode)	(((mode) | 1) == PMC_MODE_SC)
#define PMC_IS_VIRTUAL_MODE(mode)	(((mode) | 1) == PMC_MODE_TC)
#define PMC_IS_SAMPLING_MODE(mode)	(((mode) | 2) == PMC_MODE_TS)
#define PMC_IS_COUNTING_MODE(mode)	(((mode) | 2) == PMC_MODE_TC)

/* The flags of pmc_allocate(). */
#define PMC_F_DESCENDANTS	0x002	/* cover the targets' descendants too */
#define PMC_F_LOG_PROCCSW	0x004	/* log the count at each context switch */
#define PMC_F_LOG_PROCEXIT	0x008	/* log it at each exit */
#define PMC_F_CALLCHAIN		0x080	/* samples have call chains */
#define PMC_F_USERCALLCHAIN	0x100	/* those in the kernel have the user's too */
#define PMC_F_EV_PMU		0x200	/* set by the library: the event is from a vendor's table */

enum pmc_caps {
	PMC_CAP_INTERRUPT = 1 << 0,
	PMC_CAP_USER = 1 << 1,
	PMC_CAP_SYSTEM = 1 << 2,
	PMC_CAP_EDGE = 1 << 3,
	PMC_CAP_THRESHOLD = 1 << 4,
	PMC_CAP_READ = 1 << 5,
	PMC_CAP_WRITE = 1 << 6,
	PMC_CAP_INVERT = 1 << 7,
	PMC_CAP_QUALIFIER = 1 << 8,
	PMC_CAP_PRECISE = 1 << 9,
	PMC_CAP_TAGGING = 1 << 10,
	PMC_CAP_CASCADE = 1 << 11,
	PMC_CAP_SYSWIDE = 1 << 12,
	PMC_CAP_DOMWIDE = 1 << 13
};
#define PMC_CAP_FIRST	PMC_CAP_INTERRUPT
#define PMC_CAP_LAST	PMC_CAP_DOMWIDE

enum pmc_class {
	PMC_CLASS_TSC = 0, PMC_CLASS_K7, PMC_CLASS_K8,
	PMC_CLASS_IAF = 0x06, PMC_CLASS_IAP, PMC_CLASS_UCF, PMC_CLASS_UCP, PMC_CLASS_XSCALE,
	PMC_CLASS_PPC7450 = 0x0D, PMC_CLASS_PPC970, PMC_CLASS_SOFT, PMC_CLASS_ARMV7, PMC_CLASS_ARMV8,
	PMC_CLASS_E500 = 0x13,
	PMC_CLASS_POWER8 = 0x15, PMC_CLASS_DMC620_PMU_CD2, PMC_CLASS_DMC620_PMU_C, PMC_CLASS_CMN600_PMU
};
#define PMC_CLASS_FIRST	PMC_CLASS_TSC
#define PMC_CLASS_LAST	PMC_CLASS_CMN600_PMU

enum pmc_cputype {
	PMC_CPU_AMD_K7 = 0, PMC_CPU_AMD_K8,
	PMC_CPU_INTEL_CORE = 0x87, PMC_CPU_INTEL_CORE2, PMC_CPU_INTEL_CORE2EXTREME, PMC_CPU_INTEL_ATOM,
	PMC_CPU_INTEL_COREI7, PMC_CPU_INTEL_WESTMERE, PMC_CPU_INTEL_SANDYBRIDGE,
	PMC_CPU_INTEL_IVYBRIDGE, PMC_CPU_INTEL_SANDYBRIDGE_XEON, PMC_CPU_INTEL_IVYBRIDGE_XEON,
	PMC_CPU_INTEL_HASWELL, PMC_CPU_INTEL_ATOM_SILVERMONT, PMC_CPU_INTEL_NEHALEM_EX,
	PMC_CPU_INTEL_WESTMERE_EX, PMC_CPU_INTEL_HASWELL_XEON, PMC_CPU_INTEL_BROADWELL,
	PMC_CPU_INTEL_BROADWELL_XEON, PMC_CPU_INTEL_SKYLAKE, PMC_CPU_INTEL_SKYLAKE_XEON,
	PMC_CPU_INTEL_ATOM_GOLDMONT, PMC_CPU_INTEL_ICELAKE, PMC_CPU_INTEL_ICELAKE_XEON,
	PMC_CPU_INTEL_ALDERLAKE, PMC_CPU_INTEL_ATOM_GOLDMONT_P, PMC_CPU_INTEL_ATOM_TREMONT,
	PMC_CPU_INTEL_XSCALE = 0x100,
	PMC_CPU_PPC_7450 = 0x300,
	PMC_CPU_PPC_E500 = 0x340,
	PMC_CPU_PPC_970 = 0x380,
	PMC_CPU_PPC_POWER8 = 0x390,
	PMC_CPU_GENERIC = 0x400,
	PMC_CPU_ARMV7_CORTEX_A5 = 0x500, PMC_CPU_ARMV7_CORTEX_A7, PMC_CPU_ARMV7_CORTEX_A8,
	PMC_CPU_ARMV7_CORTEX_A9, PMC_CPU_ARMV7_CORTEX_A15, PMC_CPU_ARMV7_CORTEX_A17,
	PMC_CPU_ARMV8_CORTEX_A53 = 0x600, PMC_CPU_ARMV8_CORTEX_A57, PMC_CPU_ARMV8_CORTEX_A76
};
#define PMC_CPU_FIRST	PMC_CPU_AMD_K7
#define PMC_CPU_LAST	PMC_CPU_ARMV8_CORTEX_A76

/* What a row is used for. */
enum pmc_disp { PMC_DISP_STANDALONE, PMC_DISP_FREE, PMC_DISP_THREAD, PMC_DISP_UNKNOWN };
#define PMC_DISP_FIRST	PMC_DISP_STANDALONE
#define PMC_DISP_LAST	PMC_DISP_THREAD

enum pmc_state {
	PMC_STATE_DISABLED, PMC_STATE_FREE, PMC_STATE_ALLOCATED, PMC_STATE_STOPPED, PMC_STATE_RUNNING,
	PMC_STATE_DELETED, PMC_STATE_MAX
};
#define PMC_STATE_FIRST	PMC_STATE_DISABLED
#define PMC_STATE_LAST	PMC_STATE_DELETED

/* Other events get their numbers at run time. pmc_name_of_event() reads them. */
enum pmc_event { PMC_EV_TSC_TSC = 0x1000 };
#define PMC_EV_SOFT_FIRST	0x20000
#define PMC_EV_SOFT_LAST	0x20FFF
#define PMC_EVENT_FIRST		PMC_EV_TSC_TSC
#define PMC_EVENT_LAST		PMC_EV_SOFT_LAST

struct pmc_classinfo {
	enum pmc_class pm_class;
	uint32_t pm_caps;
	uint32_t pm_width;	/* bits in the hardware; a count always has 64 */
	uint32_t pm_num;	/* rows */
};

/* A row. */
struct pmc_info {
	char pm_name[PMC_NAME_MAX];
	enum pmc_class pm_class;
	int pm_enabled;
	enum pmc_disp pm_rowdisp;
	pid_t pm_ownerpid;	/* if this is -1, the rest is not set */
	enum pmc_mode pm_mode;
	enum pmc_event pm_event;
	uint32_t pm_flags;
	pmc_value_t pm_reloadcount;
};

/* What pmc_pmu_pmcallocate() fills. */
struct pmc_md_amd_op_pmcallocate {
	uint64_t pm_amd_config;
	uint32_t pm_amd_sub_class;
};

struct pmc_md_iap_op_pmcallocate {
	uint64_t pm_iap_config;
	uint64_t pm_iap_rsp;
};

union pmc_md_op_pmcallocate {
	struct pmc_md_amd_op_pmcallocate pm_amd;
	struct pmc_md_iap_op_pmcallocate pm_iap;
	uint64_t __pad[4];
};

struct pmc_op_pmcallocate {
	uint32_t pm_caps;
	uint32_t pm_cpu;
	enum pmc_class pm_class;
	enum pmc_event pm_ev;
	uint32_t pm_flags;
	enum pmc_mode pm_mode;
	pmc_id_t pm_pmcid;
	pmc_value_t pm_count;
	union pmc_md_op_pmcallocate pm_md;
};

#endif
