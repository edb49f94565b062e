/* Threads that use the library at once, while another forks, and until they are cancelled. */

#include <sys/wait.h>

#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { THREADS = 4, FIRST_CALLS = 25, FORKS = 20, ROUNDS = 20 };

static atomic_int rounds[THREADS];

/* Two callers that were given one counter would see each other's value. */
static void
use_a_counter(pmc_value_t mine)
{
	pmc_value_t value;
	pmc_id_t id;

	CHECK(pmc_init() == 0);
	CHECK(pmc_allocate("page-faults", PMC_MODE_TC, 0, PMC_CPU_ANY, &id, mine << 32) == 0);
	CHECK(pmc_start(id) == 0 && pmc_read(id, &value) == 0 && value >> 32 == mine);
	IS(pmc_name_of_class(PMC_ID_TO_CLASS(id)), "SOFT");
	FAILS(pmc_write(id, 0), EBUSY);
	CHECK(pmc_stop(id) == 0 && pmc_release(id) == 0);
}

static void
use_a_counter_in_a_child(void)
{
	int status;

	if (fork() == 0) {
		alarm(60);
		use_a_counter(99);
		_exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
}

static void *
work(void *argument)
{
	for (atomic_int *done = argument;; ++*done) {
		use_a_counter(done - rounds + 1);
		pthread_testcancel();
	}
	return (NULL);
}

int
main(void)
{
	pthread_t threads[THREADS];
	int i, status;

	/* Each process has one first call, and a fork may come in the middle of it. */
	for (i = 0; i < FIRST_CALLS; i++) {
		if (fork() == 0) {
			CHECK(pthread_create(&threads[0], NULL, work, &rounds[0]) == 0);
			usleep(i * 20);
			use_a_counter_in_a_child();
			_exit(0);
		}
		CHECK(wait(&status) > 0 && status == 0);
	}
	alarm(240);
	for (i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, work, &rounds[i]) == 0);
	for (i = 0; i < FORKS; i++)
		use_a_counter_in_a_child();
	for (i = 0; i < THREADS; i++) {
		while (rounds[i] < ROUNDS)
			usleep(1000);
		CHECK(pthread_cancel(threads[i]) == 0 && pthread_join(threads[i], NULL) == 0);
	}
	return (0);
}
