/*
 * A program to sample. `work faults N` takes N page faults, and `work spin N` does N pieces of
 * arithmetic. Each is at the end of one of 4096 call chains, 4 to 19 deep, through 64 functions.
 * It prints how long the work took. It is in C so that it alone can be built with frame pointers.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CHAINS = 4096, PAGES = 256 };

typedef void step(uint64_t path, int depth);

static step *const steps[64];
/* The page to touch next, or NULL to spin. */
static volatile char *page;
static volatile uint64_t sink;

static uint64_t
next(uint64_t state)
{
	return (state * 6364136223846793005u + 1442695040888963407u);
}

/* Each has its own constant, or the compiler would fold them into one. */
#define DEFINE(n) \
	static void step_##n(uint64_t path, int depth) { \
		if (depth > 0) \
			steps[path >> 58](next(path), depth - 1); \
		else if (page != NULL) \
			*page = 1; \
		else \
			for (int round = 0; round < 1000; round++) \
				path = next(path) ^ (path >> 7); \
		sink = path + n; \
	}
#define NAME(n) step_##n,
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define ALL(X) \
	EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7) EIGHT(X, 8)

ALL(DEFINE)
static step *const steps[64] = { ALL(NAME) };

static double
milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (now.tv_sec * 1e3 + now.tv_nsec / 1e6);
}

int
main(int argc, char **argv)
{
	size_t size = sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, PAGES * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	uint64_t state = 1;

	if (argc != 3)
		errx(2, "usage: work faults|spin N");
	if (memory == MAP_FAILED)
		err(1, "mmap");
	int faults = strcmp(argv[1], "faults") == 0;
	double began = milliseconds();
	for (long done = 0, count = atol(argv[2]); done < count; done++) {
		if (faults && done % PAGES == 0 && madvise(memory, PAGES * size, MADV_DONTNEED) != 0)
			err(1, "madvise");
		page = faults ? memory + done % PAGES * size : NULL;
		state = next(state);
		uint64_t chain = (state >> 32) % CHAINS, path = next(next(chain));
		steps[path >> 58](next(path), 3 + chain % 16);
	}
	printf("%.3f ms\n", milliseconds() - began);
	return (0);
}
