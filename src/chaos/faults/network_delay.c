/*
 * Fault "network_delay": every statement's answer is late.
 */
#include "chaos/fault.h"

#include "chaos/arming.h"

#define LONGEST_DELAY_MS 20

static char *
dose(const PceLease *lease)
{
	return psprintf("%.3g ms for each statement", lease->intensity * LONGEST_DELAY_MS);
}

static int64
send_delay_us(const PceLease *lease, char type, size_t length)
{
	if (type != PCE_MESSAGE_COMPLETE)
		return 0;
	return (int64) (lease->intensity * LONGEST_DELAY_MS * PCE_USECS_PER_MS);
}

const PceFault pce_fault_network_delay = {
	.name = "network_delay",
	.intensity = "0 to 20 ms of delay for each statement's answer",
	.target = PCE_TARGET_CLIENTS,
	.undo = PCE_UNDO_CLIENTS,
	.cause = "slow_client",
	.kpi = PCE_KPI_WAIT_CLIENT,
	.obstacle = pce_chaos_roles_obstacle,
	.dose = dose,
	.send_delay_us = send_delay_us,
};
