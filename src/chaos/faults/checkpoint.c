/*
 * Fault "checkpoint": one checkpoint after another, as with too small a max_wal_size.
 */
#include "chaos/fault.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "chaos/session.h"

static const char *
obstacle(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_CHECKPOINT)
			   ? NULL
			   : "it needs the privileges of role pg_checkpoint";
}

static char *
dose(const PceLease *lease)
{
	return psprintf("a checkpoint in progress, %s", pce_lease_share(lease));
}

static void
session(PceLease *lease, int number)
{
	pce_session_repeat("CHECKPOINT");
}

const PceFault pce_fault_checkpoint = {
	.name = "checkpoint",
	.intensity = "the share of the time with an immediate checkpoint in progress",
	.target = "the checkpointer",
	.undo = "its session exits; a checkpoint in progress completes",
	.cause = "checkpoint_pressure",
	.kpi = PCE_KPI_CHECKPOINTING,
	.obstacle = obstacle,
	.dose = dose,
	.sessions = 1,
	.session = session,
};
