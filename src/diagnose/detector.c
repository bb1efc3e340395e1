/*
 * The detector worker: opens and closes incidents as latency leaves and regains its normal level,
 * logs both, and starts the analyst.  Nothing that it does waits for a table or a disk.
 */
#include "diagnose/incidents.h"

#include <unistd.h>

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "database.h"
#include "record/ring.h"
#include "store/journal.h"
#include "store/slowdown.h"

/* Five slow seconds of eight, each with a fifth of a session's worth of excess time. */
#define PERSISTENCE 5
#define MIN_EXCESS 0.2

/* A fault's backlog outlasts it. */
#define AFTERMATH_US (5 * USECS_PER_SEC)

/* An open incident is diagnosed again each time its length has doubled, and at least this often. */
#define REVISE_US (5 * USECS_PER_MINUTE)

/* How long the closing line waits for the last diagnosis. */
#define CLOSING_US (10 * USECS_PER_SEC)

/* An analyst can fail, on a full disk say; on a standby it can store nothing. */
#define RETRIES 3
#define RETRY_US (30 * USECS_PER_SEC)

typedef struct Detector
{
	PceTracker tracker;
	TimestampTz next; /* the first slice not yet seen */
	int64 open_id;
	TimestampTz revise_at;
	int64 closing_id;
	TimestampTz closing_by;
	bool analyst_wanted;
	int retries; /* since everything was last stored */
	TimestampTz retry_at;
	bool crashed;
	BackgroundWorkerHandle *analyst;
} Detector;

PGDLLEXPORT void perfce_detector_main(Datum argument);

static void
log_incident(const char *event, const PceIncident *incident)
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(
		&line, "{\"event\": \"%s\", \"id\": " INT64_FORMAT ", \"began\": \"%s\", \"seconds\": %d",
		event, incident->id,
		JsonEncodeDateTime(NULL, TimestampTzGetDatum(incident->began), TIMESTAMPTZOID, NULL),
		(int) ((incident->latest - incident->began) / USECS_PER_SEC));
	if (incident->cause[0] != '\0')
	{
		appendStringInfoString(&line, ", \"cause\": ");
		escape_json(&line, incident->cause);
		appendStringInfoString(&line, ", \"culprit\": ");
		escape_json(&line, incident->culprit);
		appendStringInfo(&line, ", \"share\": %.2f", incident->share);
	}
	ereport(LOG, errmsg_internal("perfce incident: %s}", line.data));
}

static void
log_closing(Detector *detector, bool at_once)
{
	PceIncident *incident = detector->closing_id ? pce_incident_lock(detector->closing_id) : NULL;
	PceIncident copy;

	if (incident == NULL)
		return;
	copy = *incident;
	pce_incident_unlock();
	if (at_once || copy.diagnosed_revision == copy.revision ||
		GetCurrentTimestamp() > detector->closing_by)
	{
		log_incident("closed", &copy);
		detector->closing_id = 0;
	}
}

static void
open_incident(Detector *detector)
{
	const PceSlowdown *slowdown = &detector->tracker.latest;
	PceIncident incident = {
		.began = slowdown->span.since * USECS_PER_SEC,
		.detected = GetCurrentTimestamp(),
		.latest = slowdown->span.until * USECS_PER_SEC,
		.open = true,
		.baseline_since = slowdown->baseline.since * USECS_PER_SEC,
		.baseline_until = slowdown->baseline.until * USECS_PER_SEC,
		.revision = 1,
	};

	incident.id = timestamptz_to_time_t(incident.began);
	pce_incident_add(&incident);
	detector->open_id = incident.id;
	detector->revise_at = incident.latest + (incident.latest - incident.began);
	detector->analyst_wanted = true;
	log_closing(detector, true);
	log_incident("opened", &incident);
}

static void
follow_incident(Detector *detector, int64 id, TimestampTz latest, bool open)
{
	PceIncident *incident = pce_incident_lock(id);

	if (incident == NULL)
		return;
	incident->latest = latest;
	incident->open = open;
	if (!open || latest >= detector->revise_at)
	{
		incident->revision++;
		detector->revise_at = latest + Min(latest - incident->began, REVISE_US);
		detector->analyst_wanted = true;
	}
	pce_incident_unlock();
	if (!open)
	{
		detector->open_id = 0;
		detector->closing_id = id;
		detector->closing_by = GetCurrentTimestamp() + CLOSING_US;
	}
}

static void
watch_slice(const PceSlice *slice, void *arg)
{
	Detector *detector = arg;
	PceTracker *tracker = &detector->tracker;

	detector->next = slice->ts + 1;
	if (slice->ts < pce_experiments_last_active() + AFTERMATH_US)
		return;
	for (int i = 0; i < slice->seconds; i++)
	{
		PceBeat beat = {.second = slice->ts / USECS_PER_SEC + i,
						.time = slice->kpis[PCE_KPI_DB_TIME],
						.calls = slice->kpis[PCE_KPI_CALLS]};

		if (pce_tracker_feed(tracker, &beat) == PCE_OPENED)
			open_incident(detector);
		else if (detector->open_id != 0)
			follow_incident(detector, detector->open_id, tracker->latest.span.until * USECS_PER_SEC,
							tracker->open);
	}
}

static void
start_analyst(Detector *detector)
{
	BackgroundWorker analyst = {
		.bgw_name = "perfce analyst",
		.bgw_type = "perfce analyst",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "perfce",
		.bgw_function_name = "perfce_analyst_main",
		.bgw_main_arg = BoolGetDatum(pce_auto_diagnose && !detector->crashed),
	};
	MemoryContext caller;
	pid_t pid;

	if (detector->analyst != NULL)
	{
		if (GetBackgroundWorkerPid(detector->analyst, &pid) != BGWH_STOPPED)
			return;
		pfree(detector->analyst);
		detector->analyst = NULL;
	}

	/* With no free worker slot, the next round tries again. */
	caller = MemoryContextSwitchTo(TopMemoryContext);
	detector->analyst_wanted = !RegisterDynamicBackgroundWorker(&analyst, &detector->analyst);
	MemoryContextSwitchTo(caller);
	detector->retry_at = GetCurrentTimestamp() + (RETRY_US << (2 * detector->retries));
}

/* A diagnosis can take longer than DROP DATABASE waits. */
static void
recall_analyst_if_in_the_way(const Detector *detector)
{
	const PGPROC *analyst;
	pid_t pid;

	if (detector->analyst != NULL &&
		GetBackgroundWorkerPid(detector->analyst, &pid) == BGWH_STARTED &&
		(analyst = BackendPidGetProc(pid)) != NULL && pce_database_is_wanted(analyst->databaseId))
		TerminateBackgroundWorker(detector->analyst);
}

static void
check_on_analyst(Detector *detector)
{
	PceIncident *copies = palloc(PCE_LIVE_INCIDENTS * sizeof(PceIncident));
	int count = pce_incidents_copy(copies);
	bool stored = true;

	for (int i = 0; i < count; i++)
		stored &= copies[i].stored_revision == copies[i].revision;
	detector->analyst_wanted = !stored && detector->retries < RETRIES;
	detector->retries = detector->analyst_wanted ? detector->retries + 1 : 0;
	detector->retry_at = 0;
}

/* A restarted detector has lost its idea of normal, and so cannot tell when an incident ends. */
static void
take_over(Detector *detector)
{
	PceIncident *copies = palloc(PCE_LIVE_INCIDENTS * sizeof(PceIncident));
	int count = pce_incidents_copy(copies);

	for (int i = 0; i < count; i++)
		if (copies[i].open)
			follow_incident(detector, copies[i].id, copies[i].latest, false);
	detector->next = pce_ring_latest() + 1;

	detector->crashed = count == 0 && access(PCE_ANALYST_MARKER, F_OK) == 0;
	if (detector->crashed)
		ereport(LOG, errmsg("perfce has turned automatic diagnosis off"),
				errdetail("The server crashed while an incident was being diagnosed."),
				errhint("Reload the configuration to turn it on again."));
}

/* When the clock is set back, what is normal has to be learned again. */
static void
watch_new_slices(Detector *detector)
{
	TimestampTz end = pce_ring_latest() + 1;

	if (end < detector->next)
	{
		PceTrackerRules rules = detector->tracker.rules;

		if (detector->open_id != 0)
			follow_incident(detector, detector->open_id,
							detector->tracker.latest.span.until * USECS_PER_SEC, false);
		pce_tracker_init(&detector->tracker, &rules);
		detector->next = end;
	}
	pce_ring_scan(detector->next, end, PCE_PART_KPIS, watch_slice, detector);
}

static void
reload(Detector *detector)
{
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	detector->tracker.rules.ratio = pce_incident_ratio;
	if (detector->crashed)
		detector->crashed = unlink(PCE_ANALYST_MARKER) != 0 && errno != ENOENT;
}

void
perfce_detector_main(Datum argument)
{
	Detector *detector = MemoryContextAllocZero(TopMemoryContext, sizeof(Detector));
	PceTrackerRules rules = {.ratio = pce_incident_ratio,
							 .min_excess = MIN_EXCESS,
							 .persistence = PERSISTENCE,
							 .min_calls = 1};
	MemoryContext round =
		AllocSetContextCreate(TopMemoryContext, "perfce detector", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	MemoryContextSwitchTo(round);
	pce_tracker_init(&detector->tracker, &rules);
	take_over(detector);

	while (!ShutdownRequestPending)
	{
		/* Wake a little after the sampler has finished its second. */
		long wait_ms = 1000 - (GetCurrentTimestamp() / 1000 + 850) % 1000;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, wait_ms,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
			reload(detector);
		watch_new_slices(detector);
		recall_analyst_if_in_the_way(detector);
		if (!detector->analyst_wanted && detector->retry_at != 0 &&
			GetCurrentTimestamp() >= detector->retry_at)
			check_on_analyst(detector);
		if (detector->analyst_wanted)
			start_analyst(detector);
		log_closing(detector, false);
		MemoryContextReset(round);
	}
	log_closing(detector, true);

	/* A worker that exits with 0 is never restarted. */
	proc_exit(1);
}
