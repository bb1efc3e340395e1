/*
 * Fault "network_bandwidth": each connection sends at a limited rate.
 */
#include "chaos/fault.h"

#include <math.h>

#include "chaos/arming.h"

#define FASTEST_BYTES_PER_S 1e7
#define SLOWEST_BYTES_PER_S 1e3
#define HEADER_BYTES 5

static double
bytes_per_s(const PceLease *lease)
{
	return FASTEST_BYTES_PER_S * pow(SLOWEST_BYTES_PER_S / FASTEST_BYTES_PER_S, lease->intensity);
}

static char *
dose(const PceLease *lease)
{
	return psprintf("%.1f kB/s for each connection", bytes_per_s(lease) / 1000);
}

static int64
send_delay_us(const PceLease *lease, char type, size_t length)
{
	return llround((double) (length + HEADER_BYTES) * USECS_PER_SEC / bytes_per_s(lease));
}

const PceFault pce_fault_network_bandwidth = {
	.name = "network_bandwidth",
	.intensity = "10 MB/s down to 1 kB/s for each connection, a tenth for each 0.25",
	.target = PCE_TARGET_CLIENTS,
	.undo = PCE_UNDO_CLIENTS,
	.cause = "slow_client",
	.kpi = PCE_KPI_WAIT_CLIENT,
	.obstacle = pce_chaos_roles_obstacle,
	.dose = dose,
	.send_delay_us = send_delay_us,
};
