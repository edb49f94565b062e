/*
 * Stacks that are hard to follow, and samples that differ in one key.  It takes a scene and a number:
 *
 *	lines N		6 N page faults, 3:2:1 on three lines of lines()
 *	threads N	N page faults in a thread named "single", and 2 N in "double"
 *	paced N		the same for each byte of input, after it has printed the threads' ids
 *	naps MS		sleeps 3 MS in long_nap(), and MS in short_nap()
 *	signal N	N page faults in a signal's handler
 *	deep N		1,000 page faults under N frames of 1 KiB
 *	clock N		asks for the time N times
 */

#define _GNU_SOURCE
#include <sys/mman.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef __FreeBSD__
#include <pthread_np.h>
#define gettid pthread_getthreadid_np
#endif

#include "work.h"

#define APART __attribute__((noinline))
#define BATCH 100

static long number;
static pthread_barrier_t turn;

/* Few pages at a time, so that no kernel makes a large page of them. */
static APART volatile char *
fresh(void)
{
	static _Thread_local void *last;

	if (last != NULL)
		munmap(last, BATCH * 4096);
	last = mmap(NULL, BATCH * 4096, PROT_READ | PROT_WRITE,
	    MAP_PRIVATE | MAP_ANON, -1, 0);
	return (last);
}

APART void
faults(long count)
{
	for (; count > 0; count -= BATCH)
		work(fresh(), BATCH);
}

APART void
lines(volatile char *pages)
{
	for (volatile long i = 20; i < 50; i++)
		pages[i * 4096] = 3;
	work(pages, 20);
	for (volatile long i = 50; i < 60; i++)
		pages[i * 4096] = 'a';
}

static void *
named(void *factor)
{
	pthread_setname_np(pthread_self(), (long)factor == 1 ? "single" : "double");
	faults((long)factor * number);
	return (NULL);
}

static void *
paced(void *factor)
{
	printf("%ld %d\n", (long)factor, gettid());
	faults(BATCH);
	for (;;) {
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		named(factor);
	}
	return (NULL);
}

APART void
long_nap(void)
{
	usleep(3000 * number);
}

APART void
short_nap(void)
{
	usleep(1000 * number);
}

APART void
handler(int signal)
{
	faults(number);
}

APART void
interrupted(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

APART long
deep(long levels)
{
	volatile char room[1024];

	/* With a constant index, clang would keep only that byte. */
	room[levels] = 1;
	if (levels > 0)
		return (deep(levels - 1) + room[levels]);
	faults(100);
	return (0);
}

int
main(int argc, char **argv)
{
	pthread_t threads[2];
	struct timespec now;

	number = atol(argv[2]);
	if (strcmp(argv[1], "lines") == 0) {
		for (; number > 0; number -= 10)
			lines(fresh());
	} else if (strcmp(argv[1], "threads") == 0) {
		for (long i = 0; i < 2; i++)
			pthread_create(&threads[i], NULL, named, (void *)(i + 1));
		for (long i = 0; i < 2; i++)
			pthread_join(threads[i], NULL);
	} else if (strcmp(argv[1], "paced") == 0) {
		pthread_barrier_init(&turn, NULL, 3);
		for (long i = 0; i < 2; i++)
			pthread_create(&threads[i], NULL, paced, (void *)(i + 1));
		for (;;) {
			pthread_barrier_wait(&turn);
			puts("done");
			fflush(stdout);
			if (getchar() == EOF)
				break;
			pthread_barrier_wait(&turn);
		}
	} else if (strcmp(argv[1], "naps") == 0) {
		long_nap();
		short_nap();
	} else if (strcmp(argv[1], "signal") == 0) {
		interrupted();
	} else if (strcmp(argv[1], "deep") == 0) {
		deep(number);
	} else if (strcmp(argv[1], "clock") == 0) {
		while (number-- > 0)
			clock_gettime(CLOCK_MONOTONIC, &now);
	} else
		return (64);
	return (0);
}
