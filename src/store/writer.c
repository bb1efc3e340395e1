/*
 * The writer.
 *
 * Every few seconds it copies the ring's new frames, as they are, into the tables; on a standby,
 * into the spool.  It commits asynchronously and waits for no lock for long.  When anything fails
 * it says so once, and tries again: meanwhile the ring holds the history.
 */
#include "store/writer.h"

#include <time.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/spin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "record/record.h"
#include "record/ring.h"
#include "settings.h"
#include "shmem.h"
#include "store/retention.h"
#include "store/segments.h"
#include "store/spool.h"

#define WORKER_NAME "perfce writer"
#define DEFAULT_FLUSH_INTERVAL_S 3
#define DEFAULT_SPOOL_SIZE_KB (512 * 1024)

#define FLUSH_POLL_MS 20
#define FLUSH_PATIENCE_POLLS 150

#define TICK_MS 1000

/* In ticks. */
#define MAX_RETENTION_INTERVAL 60
#define MAX_RETRY_INTERVAL 10
#define RECONNECT_INTERVAL 60
#define LOG_AGAIN_INTERVAL 3600

/* Sizes are measured again once this fraction of the cap has been written. */
#define CHECKS_PER_CAP 64

/* A smaller difference between the clocks is drift. */
#define MIN_CLOCK_STEP_US (2 * USECS_PER_SEC)

typedef struct Shared
{
	slock_t mutex;
	PceWriterStatus status;
	bool connecting; /* still set at start-up if the last attempt ended the process */
	Oid schema;		 /* the one that the ring's "stored" position refers to */
	Latch *latch;
	uint64 flushes_asked;
	uint64 flushes_done;
} Shared;

typedef struct Writer
{
	MemoryContext memory;
	bool connected;
	bool unsure;	 /* the tables may have some of the ring's unstored frames */
	bool spool_left; /* there may be files from before promotion */
	int failures;	 /* in a row */
	int flush_in;	 /* ticks */
	int retention_in;
	int rest;	  /* before trying again */
	int64 second; /* of uptime, at the last count */
	uint64 flushes_asked;
	int64 unchecked_bytes;
	int64 room;
	int64 clock_offset;	 /* from the monotonic clock to the time of day */
	int64 clock_stepped; /* since this process began */
	int last_error;		 /* its SQLSTATE */
	bool damaged;		 /* retention last failed on history that cannot be read */
	int64 logged_at;
} Writer;

static int flush_interval_s = DEFAULT_FLUSH_INTERVAL_S;
static int spool_size_kb = DEFAULT_SPOOL_SIZE_KB;
static Shared *shared;

PGDLLEXPORT void perfce_writer_main(Datum unused);
PG_FUNCTION_INFO_V1(perfce_flush);

static Size
shared_size(void)
{
	return sizeof(Shared);
}

static void
create_shared(void *memory)
{
	shared = memory;
	SpinLockInit(&shared->mutex);
}

void
pce_store_init(void)
{
	static const PceShmemArea area = {WORKER_NAME, shared_size, 0, create_shared};
	BackgroundWorker worker = {
		.bgw_name = WORKER_NAME,
		.bgw_type = WORKER_NAME,
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = 1,
		.bgw_library_name = "perfce",
		.bgw_function_name = "perfce_writer_main",
	};

	pce_retention_init();
	if (!pce_preloaded)
		return;
	DefineCustomIntVariable("perfce.flush_interval", "How often history is written to disk.", NULL,
							&flush_interval_s, DEFAULT_FLUSH_INTERVAL_S, 1, 600, PGC_SIGHUP,
							GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable("perfce.spool_size", "Most disk space for a standby's own history.",
							NULL, &spool_size_kb, DEFAULT_SPOOL_SIZE_KB, 0, PG_INT32_MAX,
							PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	pce_ring_init();
	pce_shmem_register(&area);

	/* pg_upgrade replaces the files of tables that it takes to be unused. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&worker);
}

static uint64
read_count(const uint64 *count)
{
	SpinLockAcquire(&shared->mutex);

	uint64 value = *count;

	SpinLockRelease(&shared->mutex);
	return value;
}

static void
sleep_ms(long ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
pce_writer_status(PceWriterStatus *status)
{
	SpinLockAcquire(&shared->mutex);
	*status = shared->status;
	SpinLockRelease(&shared->mutex);
}

/* Gives the sampler time to finish the current second. */
static void
wait_for_slice(void)
{
	TimestampTz second = pce_floor_time(GetCurrentTimestamp(), USECS_PER_SEC);

	for (int polls = 0; pce_enabled && pce_ring_latest() < second && polls < FLUSH_PATIENCE_POLLS;
		 polls++)
		sleep_ms(FLUSH_POLL_MS);
}

Datum
perfce_flush(PG_FUNCTION_ARGS)
{
	pce_require_preload();
	pce_exempt_statement();
	wait_for_slice();
	SpinLockAcquire(&shared->mutex);

	uint64 ticket = ++shared->flushes_asked;
	Latch *latch = shared->latch;

	SpinLockRelease(&shared->mutex);
	if (latch != NULL)
		SetLatch(latch);

	for (int polls = 0; read_count(&shared->flushes_done) < ticket; polls++)
	{
		PceWriterStatus status;

		pce_writer_status(&status);
		if (polls >= FLUSH_PATIENCE_POLLS && status.state != PCE_WRITER_STORING &&
			status.state != PCE_WRITER_SPOOLING)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("perfce is not storing history"),
					errdetail_internal("%s", status.detail[0] != '\0'
												 ? status.detail
												 : "The writer is not running."));
		sleep_ms(FLUSH_POLL_MS);
	}
	PG_RETURN_VOID();
}

static void
report(PceWriterState state, const char *detail, TimestampTz stored_until)
{
	PceWriterStatus status = {state, state != PCE_WRITER_STOPPED ? MyProcPid : 0,
							  stored_until != 0 ? stored_until : shared->status.stored_until};

	memcpy(status.detail, detail,
		   pg_mbcliplen(detail, (int) strlen(detail), PCE_WRITER_DETAIL_SIZE - 1));
	SpinLockAcquire(&shared->mutex);
	shared->status = status;
	shared->latch = state != PCE_WRITER_STOPPED ? MyLatch : NULL;
	SpinLockRelease(&shared->mutex);
}

static void
report_exit(int code, Datum unused)
{
	report(PCE_WRITER_STOPPED, "", 0);
}

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit_transaction(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* A process can connect only once, so this one leaves when it is worth trying again. */
static void
wait_for_database(void)
{
	bool was_missing = false;

	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	for (int ticks = 0; !ShutdownRequestPending; ticks++)
	{
		StartTransactionCommand();

		bool exists = OidIsValid(get_database_oid(pce_database, true));

		report(PCE_WRITER_WAITING,
			   psprintf(exists
							? "Could not connect to database \"%s\"; see the server's log."
							: "Database \"%s\" does not exist; create it, or set perfce.database.",
						pce_database),
			   0);
		CommitTransactionCommand();
		if (exists && (was_missing || ticks >= RECONNECT_INTERVAL))
			break;
		was_missing = !exists;
		sleep_ms(TICK_MS);
	}
	pce_ring_rewind();
	shared->connecting = false;
	proc_exit(1);
}

static void
connect_to_database(Writer *writer)
{
	static const char *const settings[][2] = {
		{"synchronous_commit", "off"},
		{"default_transaction_read_only", "off"},
		{"default_transaction_isolation", "read committed"},
		{"search_path", "pg_catalog, pg_temp"},
		{"lock_timeout", "200ms"}, /* in a deadlock, we give way first */
	};

	if (shared->connecting)
		wait_for_database();
	shared->connecting = true;
	BackgroundWorkerInitializeConnection(pce_database, NULL, 0);
	shared->connecting = false;
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	pgstat_report_appname(WORKER_NAME);
	writer->connected = true;
	writer->flush_in = writer->retention_in = 0;
	writer->room = 0;
}

/*
 * Commands that drop, rename, move or copy a database lock it, and then give other sessions five
 * seconds to leave.
 */
static bool
database_is_wanted(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

static int64
uptime_us(void)
{
	struct timespec since_boot;

	clock_gettime(CLOCK_BOOTTIME, &since_boot);
	return since_boot.tv_sec * USECS_PER_SEC + since_boot.tv_nsec / 1000;
}

static int64
clock_offset(void)
{
	return GetCurrentTimestamp() - uptime_us();
}

/* How far the clock has been set since writer->clock_offset was taken. */
static int64
clock_step(const Writer *writer)
{
	int64 step = clock_offset() - writer->clock_offset;

	return step > MIN_CLOCK_STEP_US || step < -MIN_CLOCK_STEP_US ? step : 0;
}

static void
retention_done(Writer *writer, int64 step)
{
	writer->clock_offset += step;
	writer->clock_stepped += step;
	writer->unchecked_bytes = 0;
	writer->retention_in = Min(Max(pce_retention_s / 20, 1), MAX_RETENTION_INTERVAL);
}

static int64
bytes_between_checks(int cap_kb)
{
	return Max((int64) cap_kb * 1024 / CHECKS_PER_CAP, 1);
}

static void
finish_batches(Writer *writer, const PceRingBatch *batches, PceWriterState state)
{
	const PceFrames *vitals = &batches[PCE_STREAM_VITALS].frames;

	for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS; stream++)
		pce_ring_stored(&batches[stream]);
	writer->flush_in =
		batches[PCE_STREAM_VITALS].more || batches[PCE_STREAM_BULK].more ? 0 : flush_interval_s;
	SpinLockAcquire(&shared->mutex);
	if (writer->flush_in > 0)
		shared->flushes_done = writer->flushes_asked;
	SpinLockRelease(&shared->mutex);
	report(state, "", vitals->count > 0 ? vitals->items[vitals->count - 1].ts + PCE_SECOND_US : 0);
}

static void
flush_to_spool(Writer *writer)
{
	PceRingBatch batches[PCE_NUM_RAW_STREAMS];
	const PceFrames *bulk = &batches[PCE_STREAM_BULK].frames;
	int64 cap = (int64) spool_size_kb * 1024;
	int64 bytes = 0;

	for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS; stream++)
	{
		pce_ring_take(stream, bytes_between_checks(spool_size_kb), &batches[stream]);
		bytes += (int64) batches[stream].bytes + 64;
	}
	if (writer->retention_in <= 0 || bytes > writer->room)
	{
		retention_done(writer, clock_step(writer));
		writer->room =
			cap - pce_spool_trim(GetCurrentTimestamp() - pce_retention_s * USECS_PER_SEC -
									 Max(writer->clock_stepped, 0),
								 cap - bytes);
	}
	for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS && bytes <= writer->room; stream++)
		pce_spool_append(stream, &batches[stream].frames);
	for (size_t i = 0; bytes > writer->room && cap > 0 && i < bulk->count; i++)
		pce_ring_count_lost((int) bulk->items[i].nsamples);
	writer->room -= bytes;
	finish_batches(writer, batches, PCE_WRITER_SPOOLING);
}

/* Begins a transaction, unless the extension has not been created. */
static bool
open_store(Writer *writer)
{
	begin_transaction();
	MemoryContextSwitchTo(writer->memory);

	Oid schema = pce_store_schema();

	if (schema != shared->schema || !OidIsValid(schema))
	{
		pce_ring_rewind();
		shared->schema = schema;
		writer->unsure = true;
		writer->room = 0;
	}
	if (OidIsValid(schema))
		return true;
	report(PCE_WRITER_WAITING,
		   psprintf("Run CREATE EXTENSION perfce in database \"%s\".", pce_database), 0);
	commit_transaction();
	writer->flush_in = writer->retention_in = 1;
	return false;
}

static void
spend_room(Writer *writer, int64 frame_bytes)
{
	int64 bytes = pce_disk_bytes(frame_bytes);

	if (bytes > writer->room)
		writer->room = pce_retention_room();
	if (bytes > writer->room)
	{
		pce_retention_request(bytes);
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("history has reached perfce.max_size, and its oldest part is in use"));
	}
	writer->room -= bytes;
	writer->unchecked_bytes += bytes;
	if (writer->unchecked_bytes >= bytes_between_checks(pce_max_size_kb))
		writer->retention_in = 0;
}

static void
flush_to_tables(Writer *writer)
{
	PceRingBatch batches[PCE_NUM_RAW_STREAMS];
	bool more = false;

	if (!open_store(writer))
		return;
	for (PceStream stream = 0; stream < PCE_NUM_RAW_STREAMS; stream++)
	{
		PceRingBatch *batch = &batches[stream];

		pce_ring_take(stream, bytes_between_checks(pce_max_size_kb), batch);
		more |= batch->more;
		if (batch->frames.count == 0)
			continue;
		spend_room(writer, (int64) batch->bytes);
		if (writer->unsure)
			pce_segments_merge(PCE_SEGMENTS_RAW, pce_node_name(), stream, &batch->frames);
		else
			pce_segments_append(PCE_SEGMENTS_RAW, pce_node_name(), stream, &batch->frames);
	}
	commit_transaction();
	writer->unsure &= more;
	finish_batches(writer, batches, PCE_WRITER_STORING);
}

/* Moves one file into the tables. */
static void
drain_spool(Writer *writer)
{
	PceFrames frames = {0};
	PceStream stream;
	char *path = pce_spool_oldest(&stream, &frames);

	if (path == NULL)
	{
		pce_spool_trim(DT_NOEND, 0);
		writer->spool_left = false;
		return;
	}
	if (!open_store(writer))
		return;

	/* A file so large that there will never be room for it is dropped. */
	if (pce_retention_request(pce_disk_bytes(pce_frames_bytes(&frames))))
	{
		spend_room(writer, pce_frames_bytes(&frames));
		pce_segments_merge(PCE_SEGMENTS_RAW, pce_node_name(), stream, &frames);
	}
	ForceSyncCommit();
	commit_transaction();
	pce_spool_remove(path);
}

static void
apply_retention(Writer *writer)
{
	int64 step = clock_step(writer);

	if (!open_store(writer))
		return;

	bool more = pce_retention_step(step, writer->damaged);

	commit_transaction();
	retention_done(writer, step);
	writer->room = 0;
	if (more)
		writer->retention_in = 0;
}

static void
recover_from_error(Writer *writer)
{
	MemoryContextSwitchTo(writer->memory);
	HOLD_INTERRUPTS();

	ErrorData *error = CopyErrorData();

	FlushErrorState();
	AbortOutOfAnyTransaction();
	AtEOXact_Files(false);
	RESUME_INTERRUPTS();

	report(PCE_WRITER_BLOCKED, error->message, 0);
	if (error->sqlerrcode != writer->last_error ||
		writer->second - writer->logged_at >= LOG_AGAIN_INTERVAL)
	{
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("perfce cannot store history, and will keep trying: %s", error->message));
		writer->last_error = error->sqlerrcode;
		writer->logged_at = writer->second;
	}
	writer->unsure = true;
}

static bool
attempt(Writer *writer, void (*task)(Writer *))
{
	volatile bool succeeded = false;

	MemoryContextSwitchTo(writer->memory);
	PG_TRY();
	{
		task(writer);
		succeeded = true;
	}
	PG_CATCH();
	{
		recover_from_error(writer);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(writer->memory);
	return succeeded;
}

static bool
flush(Writer *writer)
{
	return attempt(writer, writer->connected ? flush_to_tables : flush_to_spool);
}

/* Does a piece of each task that is due.  One that fails does not keep the others from their turn.
 */
static void
work(Writer *writer)
{
	bool failed = false;

	if (writer->connected && (pce_retention_is_requested() || writer->retention_in <= 0))
	{
		failed = !attempt(writer, apply_retention);
		writer->damaged =
			failed && ERRCODE_TO_CATEGORY(writer->last_error) == ERRCODE_INTERNAL_ERROR;
	}
	if (writer->flush_in <= 0)
		failed |= !flush(writer);
	if (writer->connected && writer->spool_left && OidIsValid(shared->schema))
		failed |= !attempt(writer, drain_spool);

	writer->failures = failed ? Min(writer->failures + 1, MAX_RETRY_INTERVAL) : 0;
	writer->rest = writer->failures;
	if (writer->connected)
		pgstat_report_stat(false);
}

static bool
has_more_work(const Writer *writer)
{
	return writer->rest == 0 &&
		   (writer->flush_in <= 0 ||
			(writer->connected &&
			 (writer->retention_in <= 0 || (writer->spool_left && OidIsValid(shared->schema)))));
}

/* Counts down by the seconds that have passed, whether asleep or at work. */
static void
count_ticks(Writer *writer)
{
	int64 second = uptime_us() / USECS_PER_SEC;
	int ticks = (int) Min(second - writer->second, MAX_RETENTION_INTERVAL);

	writer->second = second;
	writer->flush_in = Max(writer->flush_in - ticks, 0);
	writer->retention_in = Max(writer->retention_in - ticks, 0);
	writer->rest = Max(writer->rest - ticks, 0);
}

static void
take_flush_requests(Writer *writer)
{
	uint64 asked = read_count(&shared->flushes_asked);

	if (asked != writer->flushes_asked)
		writer->flush_in = writer->rest = 0;
	writer->flushes_asked = asked;
}

void
perfce_writer_main(Datum unused)
{
	Writer writer = {.unsure = true, .spool_left = true, .clock_offset = clock_offset()};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	before_shmem_exit(report_exit, 0);
	writer.memory = AllocSetContextCreate(TopMemoryContext, WORKER_NAME, ALLOCSET_DEFAULT_SIZES);

	while (!ShutdownRequestPending && !(writer.connected && database_is_wanted()))
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			writer.flush_in = writer.retention_in = writer.rest = 0;
		}
		if (!writer.connected && !RecoveryInProgress())
			connect_to_database(&writer);
		count_ticks(&writer);
		take_flush_requests(&writer);
		if (writer.rest == 0)
			work(&writer);
		if (!has_more_work(&writer))
			sleep_ms(TICK_MS);
	}
	flush(&writer);

	/* After a status of 0, the server would never start us again. */
	proc_exit(1);
}
