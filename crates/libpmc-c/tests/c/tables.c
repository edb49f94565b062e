/* Prints the events whose names contain the argument, or all of them, in each of the four forms. */

#include <stdio.h>

#include <pmc.h>

int
main(int argc, char **argv)
{
	const char *part = argc > 1 ? argv[1] : NULL;

	pmc_pmu_print_counters(part);
	puts("====");
	pmc_pmu_print_counter_desc(part);
	puts("====");
	pmc_pmu_print_counter_desc_long(part);
	puts("====");
	pmc_pmu_print_counter_full(part);
	return (0);
}
