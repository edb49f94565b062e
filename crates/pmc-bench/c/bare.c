/*
 * The least that counts a command's page faults: a fork, one event, an exec and a wait. It is in C
 * so that it pays for no other language's start-up.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int
main(int argc, char **argv)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.disabled = 1,
		.enable_on_exec = 1,
		.inherit = 1,
		.exclude_kernel = geteuid() != 0,
	};
	unsigned long long count;
	int event, gate[2], status;
	pid_t child;
	char go = 0;

	if (argc < 2)
		errx(2, "usage: bare COMMAND...");
	if (pipe(gate) != 0 || (child = fork()) < 0)
		err(1, "fork");
	if (child == 0) {
		close(gate[1]);
		if (read(gate[0], &go, 1) == 1)
			execvp(argv[1], argv + 1);
		_exit(127);
	}
	event = syscall(SYS_perf_event_open, &attributes, child, -1, -1, 0);
	if (event < 0)
		err(1, "perf_event_open");
	if (write(gate[1], &go, 1) != 1 || waitpid(child, &status, 0) != child ||
	    read(event, &count, sizeof(count)) != sizeof(count))
		err(1, "cannot count");
	printf("%llu\n", count);
	return (status != 0);
}
