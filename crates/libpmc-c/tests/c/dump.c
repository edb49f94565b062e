/* Prints the log on standard input: from the descriptor, or fed in pieces of the size given. */

#include "check.h"

#define L(value) (long)(value)

static void
print(const struct pmclog_ev *ev)
{
	__typeof__(ev->pl_u) u = ev->pl_u;

	CHECK(ev->pl_state == PMCLOG_OK && (*(uint32_t *)ev->pl_data & 0xFFFF) == L(ev->pl_len));
	printf("%zu@%ld ", ev->pl_count, L(ev->pl_ts.tv_sec));
	switch (ev->pl_type) {
#define SHOW(type, ...) case PMCLOG_TYPE_##type: printf(#type " " __VA_ARGS__); break
	SHOW(INITIALIZE, "%x %s %ld %ld %ld %s ends %ld", u.pl_i.pl_version,
	    pmc_name_of_cputype(u.pl_i.pl_arch), L(u.pl_i.pl_tsc_freq), L(u.pl_i.pl_ts.tv_sec),
	    u.pl_i.pl_ts.tv_nsec, u.pl_i.pl_cpuid, L(ev->pl_offset));
	SHOW(CALLCHAIN, "%u %u %u %u %u %u %ld %ld %ld", u.pl_cc.pl_pid, u.pl_cc.pl_tid, u.pl_cc.pl_pmcid,
	    PMC_CALLCHAIN_CPUFLAGS_TO_CPU(u.pl_cc.pl_cpuflags),
	    PMC_CALLCHAIN_CPUFLAGS_TO_USERMODE(u.pl_cc.pl_cpuflags), u.pl_cc.pl_npc,
	    L(u.pl_cc.pl_pc[0]), L(u.pl_cc.pl_pc[1]), L(u.pl_cc.pl_pc[511]));
	SHOW(PMCALLOCATE, "%u %x %u %ld %s", u.pl_a.pl_pmcid, u.pl_a.pl_event, u.pl_a.pl_flags,
	    L(u.pl_a.pl_rate), u.pl_a.pl_evname);
	SHOW(PMCALLOCATEDYN, "%u %u %u %s", u.pl_ad.pl_pmcid, u.pl_ad.pl_event, u.pl_ad.pl_flags,
	    u.pl_ad.pl_evname);
	SHOW(PMCATTACH, "%u %d %s", u.pl_t.pl_pmcid, u.pl_t.pl_pid, u.pl_t.pl_pathname);
	SHOW(PMCDETACH, "%u %d", u.pl_d.pl_pmcid, u.pl_d.pl_pid);
	SHOW(PROCCSW, "%u %d %d %ld", u.pl_c.pl_pmcid, u.pl_c.pl_pid, u.pl_c.pl_tid, L(u.pl_c.pl_value));
	SHOW(PROCEXEC, "%u %d %ld %ld %s", u.pl_x.pl_pmcid, u.pl_x.pl_pid, L(u.pl_x.pl_baseaddr),
	    L(u.pl_x.pl_dynaddr), u.pl_x.pl_pathname);
	SHOW(PROCEXIT, "%u %u %ld", u.pl_e.pl_pmcid, u.pl_e.pl_pid, L(u.pl_e.pl_value));
	SHOW(PROCFORK, "%d %d", u.pl_f.pl_oldpid, u.pl_f.pl_newpid);
	SHOW(SYSEXIT, "%d", u.pl_se.pl_pid);
	SHOW(USERDATA, "%u", u.pl_u.pl_userdata);
	SHOW(MAP_IN, "%d %ld %s", u.pl_mi.pl_pid, L(u.pl_mi.pl_start), u.pl_mi.pl_pathname);
	SHOW(MAP_OUT, "%d %ld %ld", u.pl_mo.pl_pid, L(u.pl_mo.pl_start), L(u.pl_mo.pl_end));
	SHOW(THR_CREATE, "%d %d %u %s", u.pl_tc.pl_tid, u.pl_tc.pl_pid, u.pl_tc.pl_flags, u.pl_tc.pl_tdname);
	SHOW(THR_EXIT, "%d", u.pl_te.pl_tid);
	SHOW(PROC_CREATE, "%d %u %s", u.pl_pc.pl_pid, u.pl_pc.pl_flags, u.pl_pc.pl_pcomm);
	SHOW(DROPNOTIFY, "-");
	SHOW(CLOSELOG, "-");
	}
	printf("\n");
}

int
main(int argc, char **argv)
{
	int length, piece = argc > 1 ? atoi(argv[1]) : 0;
	void *parser = pmclog_open(piece > 0 ? PMCLOG_FD_NONE : STDIN_FILENO);
	struct pmclog_ev ev;
	char data[4096];

	FAILS(pmclog_feed(parser, data, piece > 0 ? -1 : 1), EINVAL);
	FAILS(pmclog_read(parser, NULL), EFAULT);
	for (;;) {
		while (pmclog_read(parser, &ev) == 0)
			print(&ev);
		if (ev.pl_state != PMCLOG_REQUIRE_DATA || (length = fread(data, 1, piece, stdin)) == 0)
			break;
		CHECK(pmclog_feed(parser, data, length) == 0);
	}
	if (ev.pl_state == PMCLOG_ERROR)
		FAILS(pmclog_read(parser, &ev), EINVAL);
	printf("%s\n", (const char *[]){ "OK", "EOF", "REQUIRE_DATA", "ERROR" }[ev.pl_state]);
	pmclog_close(parser);
	return (0);
}
