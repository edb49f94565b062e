/*
 * Programs that are hard to sample. The arguments are a step and its number, and so on.
 *
 * brief N	N children each spin in brief(), and after each this process does as much in lasting()
 * deep N	has 100 faults N calls deep
 * idle N	starts N threads that do nothing
 * leave 0	goes on in another thread, and ends the first
 * wait 0	prints a line, and reads to the end of its input
 * faults N	has N faults in touch()
 * nap N	sleeps for N milliseconds
 * stop 0	stops its parent, until `go 0`
 * forks N	runs N children that do nothing
 * flip N	loads libfirst.so and libsecond.so in turn, N times each, with one fault each time
 * generate 0	has 100 faults in a copy of libfirst.so's code, where that was
 * outlive N	leaves a child that has had N faults, and that reads to the end of its input
 * exec N	runs the rest of the arguments, from a new thread unless N is 0
 */

#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/wait.h>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

static void touch(volatile char *pages, long count) { work(pages, count); }
/* Both run the same instructions, since a loop's speed depends on where it is. */
static void brief(long count) { touch(NULL, count); }
static void lasting(long count) { touch(NULL, count); }
static void *idle(void *unused) { for (;;) pause(); }
static void *exec(void *words) { execv(*(char **)words, words); abort(); }

/* On its parent's CPU, Linux would let a child go on with its parent's period. */
static void
leave_cpu(void)
{
	cpu_set_t others;

	sched_getaffinity(0, sizeof others, &others);
	CPU_CLR(sched_getcpu(), &others);
	sched_setaffinity(0, sizeof others, &others);
}

static void
fault(worker_t *worker, long count)
{
	char *pages = mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);

	madvise(pages, count * 4096, MADV_NOHUGEPAGE);
	worker(pages, count);
	munmap(pages, count * 4096);
}

static void
deep(long depth)
{
	depth == 0 ? fault(touch, 100) : deep(depth - 1);
}

static void
load(const char *file, const char *name, int is_copied)
{
	static char code[4096];
	void *library = dlopen(file, RTLD_NOW);
	worker_t *worker = (worker_t *)dlsym(library, name);
	char *page = (char *)((long)worker & -4096);

	is_copied ? (void)memcpy(code, page, 4096) : fault(worker, 1);
	dlclose(library);
	if (is_copied) {
		mmap(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
		memcpy(page, code, 4096);
		__builtin___clear_cache(page, page + 4096);
		fault(worker, 100);
	}
}

static void *
steps(void *rest)
{
	pthread_t thread;
	int ready[2];
	char byte;

	for (char **words = rest; *words != NULL; words += 2) {
		long n = atol(words[1]);
#define ON(name) if (strcmp(*words, name) == 0)
		ON("brief") while (n--) {
			long count = 50000 + rand() % 100000;
			if (fork() == 0)
				leave_cpu(), brief(count), _exit(0);
			wait(NULL), lasting(count);
		}
		ON("deep") deep(n);
		ON("idle") while (n--) pthread_create(&thread, NULL, idle, NULL);
		ON("leave") pthread_create(&thread, NULL, steps, words + 2), pthread_exit(NULL);
		ON("wait") for (write(1, "\n", 1); read(0, &byte, 1) > 0;);
		ON("faults") fault(touch, n);
		ON("nap") usleep(1000 * n);
		ON("stop") kill(getppid(), SIGSTOP), usleep(100000);
		ON("go") kill(getppid(), SIGCONT);
		ON("forks") while (n--) fork() == 0 ? _exit(0) : (void)wait(NULL);
		ON("flip") while (n--) load("./libfirst.so", "first", 0), load("./libsecond.so", "second", 0);
		ON("generate") load("./libfirst.so", "first", 1);
		ON("outlive") {
			if (pipe(ready) == 0 && fork() == 0) {
				close(1), close(2), fault(touch, n);
				for (write(ready[1], "\n", 1); read(0, &byte, 1) > 0;);
				_exit(0);
			}
			read(ready[0], &byte, 1);
		}
		ON("exec") n == 0 ? exec(words + 2) : (pthread_create(&thread, NULL, exec, words + 2), idle(NULL));
	}
	exit(0);
}

int
main(int argc, char **argv)
{
	steps(argv + 1);
}
