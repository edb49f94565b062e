/* Memory, the driver's lock, CPUs, time and software events. */

#include "shim.h"

#include <sys/malloc.h>
#include <sys/smp.h>

/* Rust passes its own set of CPUs, and mirrors these two structures. */
_Static_assert(sizeof(cpuset_t) == 128, "hwpmc::CpuSet is a cpuset_t");
_Static_assert(offsetof(struct pmc_soft, ps_running) == 0 &&
    offsetof(struct pmc_soft, ps_alloc) == 8 &&
    offsetof(struct pmc_soft, ps_release) == 16 &&
    offsetof(struct pmc_soft, ps_ev) == 24, "shim::SoftEvent is a pmc_soft");

const size_t hwpmc_cpu_offset = offsetof(struct pcpu, pc_cpuid);

/* MALLOC_DEFINE() would panic another release's kernel before the module could refuse it. */
static struct malloc_type M_HWPMC[1] = {
	{ .ks_version = M_VERSION, .ks_shortdesc = PMC_MODULE_NAME }
};
static struct sx registry_lock;

void
hwpmc_services_add(void)
{
	malloc_init(M_HWPMC);
	sx_init(&registry_lock, "hwpmc registry");
}

void
hwpmc_services_remove(void)
{
	sx_destroy(&registry_lock);
	malloc_uninit(M_HWPMC);
}

void *
hwpmc_alloc(size_t size, size_t align)
{
	return (malloc_aligned(size, align, M_HWPMC, M_WAITOK));
}

void
hwpmc_free(void *memory)
{
	free(memory, M_HWPMC);
}

void
hwpmc_lock(void)
{
	sx_xlock(&registry_lock);
}

void
hwpmc_unlock(void)
{
	sx_xunlock(&registry_lock);
}

void
hwpmc_cross_call(const cpuset_t *cpus, void (*work)(void *), void *context)
{
	smp_rendezvous_cpus(*cpus, smp_no_rendezvous_barrier, work,
	    smp_no_rendezvous_barrier, context);
}

/* hardclock() calls the hook on each CPU that has this set. */
void
hwpmc_want_ticks(bool wanted)
{
	DPCPU_SET(pmc_sampled, wanted);
}

uint64_t
hwpmc_clock(void)
{
	return (cpu_ticks());
}

/* Sleeps until the next tick, and returns its number. */
int
hwpmc_sleep_tick(void)
{
	pause("pmcend", 1);
	return (ticks);
}

PMC_SOFT_DECLARE(, , lock, failed);

/*
 * Where PMC_SOFT_CALL() is empty, the kernel still defines its event for a
 * lock that was held, which would always count 0.
 */
bool
hwpmc_can_raise(const struct pmc_soft *event __unused)
{
#ifdef PMC_FAKE_TRAPFRAME
	return (true);
#else
	return (event != &pmc___lock_failed);
#endif
}
