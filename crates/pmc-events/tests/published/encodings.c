/*
 * Prints libpfm4's encoding of every event and unit mask of the PMU that
 * LIBPFM_FORCE_PMU names, counting in both rings: the name, the selector, and
 * the extra register's value. Prints nothing if libpfm4 has no such PMU.
 */
#include <perfmon/pfmlib.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void
print(const char *pmu, const char *event, const char *mask)
{
	uint64_t codes[8] = { 0 };
	pfm_pmu_encode_arg_t arg = { .codes = codes, .count = 8, .size = sizeof(arg) };
	char name[256], full[320];

	snprintf(name, sizeof(name), "%s%s%s", event, *mask ? ":" : "", mask);
	snprintf(full, sizeof(full), "%s::%s", pmu, name);
	if (pfm_get_os_event_encoding(full, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &arg) == PFM_SUCCESS)
		printf("%s %" PRIx64 " %" PRIx64 "\n", name, codes[0], codes[1]);
}

static void
print_event(const char *pmu, int index)
{
	pfm_event_info_t event = { .size = sizeof(event) };

	if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		exit(1);
	print(pmu, event.name, "");
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t attribute = { .size = sizeof(attribute) };

		if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &attribute) != PFM_SUCCESS)
			exit(1);
		if (attribute.type == PFM_ATTR_UMASK)
			print(pmu, event.name, attribute.name);
	}
}

int
main(void)
{
	const char *wanted = getenv("LIBPFM_FORCE_PMU");

	if (wanted == NULL || pfm_initialize() != PFM_SUCCESS)
		return (1);
	for (int id = 0; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
		    strcmp(pmu.name, wanted) != 0)
			continue;
		for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index))
			print_event(pmu.name, index);
	}
	return (0);
}
