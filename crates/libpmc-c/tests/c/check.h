/* What the programs that check themselves share. */

#include <err.h>
#include <errno.h>
#include <pmc.h>
#include <pmclog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(holds) do { if (!(holds)) err(1, "line %d: %s", __LINE__, #holds); } while (0)
#define FAILS(call, number) do { errno = 0; CHECK((call) == -1 && errno == (number)); } while (0)
#define IS(name, text) CHECK((name) != NULL && strcmp((name), (text)) == 0)

static inline int
allocate(const char *event, enum pmc_mode mode, uint32_t flags, pmc_id_t *id)
{
	return (pmc_allocate(event, mode, flags, PMC_CPU_ANY, id, 0));
}
