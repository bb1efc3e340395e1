/*
 * The clock that intervals are measured by, which setting the time of day does not move.
 */
#ifndef PCE_HOST_CLOCK_H
#define PCE_HOST_CLOCK_H

#include <time.h>

static inline double
pce_monotonic_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

#endif
