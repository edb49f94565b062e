/* Work that shows in a profile under the function that does it. */

/* Writes to `count` fresh pages, or with no pages, spins `count` times. */
static inline __attribute__((always_inline)) void
work(volatile char *pages, long count)
{
	for (volatile long i = 0; i < count; i++)
		if (pages)
			pages[i * 4096] = 1;
}

typedef void worker_t(volatile char *pages, long count);

worker_t two;
