/*
 * The lag of each standby.
 *
 * The server measures lag when a standby replies, so one that has fallen silent keeps its last,
 * small figure.  We also note how much WAL there is, and time how long the standby takes to get
 * that far.
 */
#include "record/standbys.h"

#include <math.h>

#include "access/xlogrecovery.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "utils/memutils.h"

#include "record/processes.h"

#define NUM_STAGES 3

typedef struct Stage
{
	XLogRecPtr position;
	XLogRecPtr goal;
	TimestampTz goal_set;
} Stage;

typedef struct Standby
{
	int pid;
	Stage stages[NUM_STAGES];
} Standby;

static const PceKpi stage_kpis[NUM_STAGES] = {PCE_KPI_STANDBY_WRITE_LAG, PCE_KPI_STANDBY_FLUSH_LAG,
											  PCE_KPI_STANDBY_REPLAY_LAG};

static double
stage_lag_ms(Stage *stage, XLogRecPtr position, TimeOffset reported_us, XLogRecPtr available,
			 TimestampTz now)
{
	int64 lag_us = position != stage->position ? Max(reported_us, 0) : 0;

	stage->position = position;
	if (position >= stage->goal)
	{
		stage->goal = available;
		stage->goal_set = now;
	}
	return (double) Max(lag_us, now - stage->goal_set) / 1000;
}

static void
raise_to(PceDraft *draft, PceKpi kpi, int pid, const char *name, double value)
{
	PceDetail *detail = pce_draft_detail(draft, kpi, pid, name);

	detail->value = Max(detail->value, value);
	draft->slice.kpis[kpi] = fmax(draft->slice.kpis[kpi], value);
}

static void
observe_standby(PceDraft *draft, const WalSnd *sender, Standby *standby, TimestampTz now)
{
	const PceProcess *process = pce_process_with_pid(sender->pid);
	const char *name =
		process && process->status ? pce_draft_text(process->status->st_appname) : NULL;
	XLogRecPtr available = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetFlushRecPtr(NULL);
	XLogRecPtr positions[NUM_STAGES] = {sender->write, sender->flush, sender->apply};
	TimeOffset reported[NUM_STAGES] = {sender->writeLag, sender->flushLag, sender->applyLag};

	if (name == NULL)
		name = "(no application name)";
	if (standby->pid != sender->pid)
		*standby = (Standby){.pid = sender->pid};
	raise_to(draft, PCE_KPI_STANDBY_SEND_LAG, sender->pid, name,
			 available > sender->sentPtr ? (double) (available - sender->sentPtr) : 0);

	/* pg_receivewal, for one, never reports a replay position. */
	for (int i = 0; i < NUM_STAGES; i++)
		if (positions[i] != InvalidXLogRecPtr)
			raise_to(draft, stage_kpis[i], sender->pid, name,
					 stage_lag_ms(&standby->stages[i], positions[i], reported[i], available, now));
	if (sender->sync_standby_priority > 0)
		pce_draft_detail(draft, PCE_KPI_SYNC_STANDBYS, sender->pid, name)->value = 1;
}

void
pce_observe_standbys(PceDraft *draft, TimestampTz now)
{
	static Standby *standbys;
	int nsynchronous = 0;

	if (standbys == NULL)
		standbys = MemoryContextAllocZero(TopMemoryContext, max_wal_senders * sizeof(Standby));
	pce_draft_add(draft, PCE_KPI_STANDBY_SEND_LAG, 0);
	for (int i = 0; i < NUM_STAGES; i++)
		pce_draft_add(draft, stage_kpis[i], 0);

	for (int i = 0; i < max_wal_senders; i++)
	{
		if (WalSndCtl->walsnds[i].pid == 0)
			continue;

		/* Without its spinlock: each field is read whole, and we never wait. */
		WalSnd sender = WalSndCtl->walsnds[i];

		if (sender.state != WALSNDSTATE_CATCHUP && sender.state != WALSNDSTATE_STREAMING)
			continue;
		observe_standby(draft, &sender, &standbys[i], now);
		nsynchronous += sender.sync_standby_priority > 0;
	}
	draft->slice.kpis[PCE_KPI_SYNC_STANDBYS] = nsynchronous;
}
