/* Prints the marks of a count of its own page faults. */

#include "check.h"

int
main(void)
{
	uint32_t marks;
	pmc_id_t id;

	CHECK(pmc_init() == 0 && allocate("page-faults", PMC_MODE_TC, 0, &id) == 0);
	CHECK(pmc_start(id) == 0 && pmc_quality(id, &marks) == 0);
	puts(marks == PMC_Q_USER_ONLY ? "user only" : marks == PMC_Q_RESOURCE_USAGE ? "resource usage" : "-");
	return (0);
}
