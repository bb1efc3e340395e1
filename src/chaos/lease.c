/*
 * The clock of a lease.
 */
#include "chaos/lease.h"

#include <time.h>

int64
pce_monotonic_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * USECS_PER_SEC + now.tv_nsec / 1000;
}

int64
pce_lease_left_us(PceLease *lease)
{
	int64 deadline_us = (int64) pg_atomic_read_u64(&lease->deadline_us);

	if (deadline_us == 0)
		return 0;
	pg_read_barrier();

	int64 left_us = deadline_us - pce_monotonic_us();

	return Max(left_us, 0);
}

int64
pce_lease_turn_us(const PceLease *lease, int64 period_us)
{
	int64 position_us = (pce_monotonic_us() - lease->opened_us) % period_us;
	int64 turn_us = (int64) (lease->intensity * (double) period_us);

	return position_us < turn_us ? turn_us - position_us : position_us - period_us;
}

char *
pce_lease_share(const PceLease *lease)
{
	return psprintf("%.3g%% of the time", 100 * lease->intensity);
}
