/*
 * A program that uses only what FreeBSD's manual pages describe, and has no line for any one system.
 * It counts and samples a known number of page faults, and prints what it finds.
 */

#include <sys/types.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <err.h>
#include <fcntl.h>
#include <pmc.h>
#include <pmclog.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST(call) do { if ((call) < 0) err(1, #call); } while (0)

/* One fault for each page. A mapping of one page cannot be given a larger one. */
static void
touch(int pages)
{
	while (pages-- > 0) {
		volatile char *page = mmap(NULL, 1, PROT_WRITE, MAP_ANON | MAP_PRIVATE, -1, 0);

		*page = 1;
		munmap((void *)page, 1);
	}
}

static void
count(void)
{
	pmc_value_t value, later;
	uint32_t width;
	pmc_id_t id;

	MUST(pmc_allocate("PAGE_FAULT.ALL", PMC_MODE_TC, 0, PMC_CPU_ANY, &id, 0));
	MUST(pmc_attach(id, getpid()));
	MUST(pmc_start(id));
	touch(1000);
	MUST(pmc_stop(id));
	MUST(pmc_read(id, &value));
	MUST(pmc_width(id, &width));
	printf("%s %s, %u bits: %ju\n", pmc_name_of_class(PMC_ID_TO_CLASS(id)),
	    pmc_name_of_mode(PMC_ID_TO_MODE(id)), width, (uintmax_t)value);

	MUST(pmc_write(id, 50000));
	MUST(pmc_start(id));
	MUST(pmc_read(id, &value));
	touch(2000);
	MUST(pmc_read(id, &later));
	MUST(pmc_stop(id));
	printf("while running: %ju\n", (uintmax_t)(later - value));
	MUST(pmc_rw(id, 7, &value));
	MUST(pmc_read(id, &later));
	printf("exchanged: %ju for %ju\n", (uintmax_t)value, (uintmax_t)later);
	MUST(pmc_release(id));
}

static void
sample(void)
{
	struct pmclog_ev event;
	int fd, samples = 0;
	void *parser;
	pmc_id_t id;

	MUST(fd = open("manual.log", O_CREAT | O_TRUNC | O_WRONLY, 0600));
	MUST(pmc_configure_logfile(fd));
	MUST(pmc_allocate("PAGE_FAULT.ALL", PMC_MODE_TS, PMC_F_CALLCHAIN, PMC_CPU_ANY, &id, 0));
	MUST(pmc_set(id, 1000));
	MUST(pmc_writelog(42));
	MUST(pmc_start(id));
	touch(5500);
	MUST(pmc_stop(id));
	MUST(pmc_flush_logfile());
	MUST(pmc_close_logfile());
	MUST(pmc_configure_logfile(-1));
	MUST(pmc_release(id));

	if ((parser = pmclog_open(open("manual.log", O_RDONLY))) == NULL)
		err(1, "pmclog_open");
	while (pmclog_read(parser, &event) == 0) {
		if (event.pl_type == PMCLOG_TYPE_USERDATA && event.pl_u.pl_u.pl_userdata < 100)
			printf("word: %u\n", event.pl_u.pl_u.pl_userdata);
		if (event.pl_type == PMCLOG_TYPE_CALLCHAIN && event.pl_u.pl_cc.pl_pmcid == id)
			samples += event.pl_u.pl_cc.pl_pid == (uint32_t)getpid();
	}
	if (event.pl_state != PMCLOG_EOF)
		err(1, "pmclog_read");
	pmclog_close(parser);
	printf("samples: %d\n", samples);
}

int
main(void)
{
	MUST(pmc_init());
	touch(1);
	count();
	sample();
	return (0);
}
