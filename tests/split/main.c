/*
 * Spends its page faults or its CPU time 3:2:1 in three(), two() and one().
 *
 * faults N		6 N page faults, for N a multiple of 100
 * spin MS		that much CPU time
 * deep N		100 faults in one(), N calls deep
 * fork			does the rest in a child
 * open FILE NAME	loads FILE, has 1,000 faults in its NAME, and unloads it
 */

#include <sys/mman.h>
#include <sys/wait.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

void
three(volatile char *pages, long count)
{
	work(pages, count);
}

static void
one(volatile char *pages, long count)
{
	work(pages, count);
}

/* Few pages at a time, so that no kernel makes a large page of them. */
__attribute__((noinline)) void
step(worker_t *worker, int faults, long count)
{
	char *pages = !faults ? NULL : mmap(NULL, count * 4096,
	    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);

	if (pages == MAP_FAILED)
		abort();
	worker(pages, count);
	if (faults)
		munmap(pages, count * 4096);
}

__attribute__((noinline)) void
split(int faults, long unit)
{
	step(three, faults, 3 * unit);
	step(two, faults, 2 * unit);
	step(one, faults, unit);
}

static void
deep(long levels)
{
	if (levels > 0)
		deep(levels - 1);
	else
		step(one, 1, 100);
}

static long
milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

int
main(int argc, char **argv)
{
	for (int status; argc > 1 && *++argv != NULL;) {
		if (strcmp(*argv, "faults") == 0) {
			for (long left = atol(*++argv); left > 0; left -= 100)
				split(1, 100);
		} else if (strcmp(*argv, "spin") == 0) {
			/* Rounds of many lengths keep step with no clock. */
			for (long end = milliseconds() + atol(*++argv); milliseconds() < end;)
				split(0, 200000 + rand() % 200000);
		} else if (strcmp(*argv, "deep") == 0) {
			deep(atol(*++argv));
		} else if (strcmp(*argv, "fork") == 0) {
			if (fork() != 0)
				return (wait(&status) < 0 || status != 0);
		} else if (strcmp(*argv, "open") == 0) {
			void *plugin = dlopen(*++argv, RTLD_NOW);
			worker_t *worker = (worker_t *)dlsym(plugin, *++argv);

			for (int i = 0; i < 10; i++)
				step(worker, 1, 100);
			dlclose(plugin);
		} else
			return (64);
	}
	return (0);
}
