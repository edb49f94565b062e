/* The shared library's part.  A plug-in is this with -Dtwo=NAME. */

#include "work.h"

void
two(volatile char *pages, long count)
{
	work(pages, count);
}
