/*
 * Causes that flood the disk or the WAL from inside the server.
 */
#include "diagnose/catalogue.h"

#define MB (1024.0 * 1024)

static bool
is_maintenance(const char *query)
{
	static const char *const commands[] = {"vacuum",
										   "analyze",
										   "analyse",
										   "reindex",
										   "cluster",
										   "create index",
										   "create unique index"};

	for (size_t i = 0; query != NULL && i < lengthof(commands); i++)
		if (pg_strncasecmp(query, commands[i], strlen(commands[i])) == 0)
			return true;
	return false;
}

static double
claim_maintenance(const PceContrast *contrast, const PceChange *change)
{
	return is_maintenance(change->now->text) ||
		   pce_text_is(change->now->application.text, "pg_dump");
}

/* Added disk traffic that is neither WAL nor another program's. */
static double
added_data_bytes(const PceContrast *contrast)
{
	return fmax(0, pce_added_disk_bytes(contrast) - pce_rise(contrast, PCE_KPI_WAL_BYTES) -
					   pce_rise(contrast, PCE_KPI_IO_NEIGHBORS));
}

/* How far other statements flood the WAL.  That brings on checkpoints and autovacuum, and is their
 * cause. */
static double
flooded(const PceContrast *contrast, bool by_maintenance_too)
{
	double bytes = by_maintenance_too && pce_rise(contrast, PCE_KPI_MAINTENANCE) > 0.3
					   ? contrast->background_wal
					   : 0;
	ListCell *cell;

	foreach (cell, contrast->changes)
	{
		const PceChange *change = lfirst(cell);

		if (by_maintenance_too || !is_maintenance(change->now->text))
			for (int cause = 0; cause < PCE_MAX_CAUSES; cause++)
				bytes += change->claims[cause] * change->extra_wal_bytes;
	}
	return pce_ramp(bytes / contrast->now->mean[PCE_KPI_WAL_BYTES], 0.15, 0.5);
}

static void
press_maintenance(const PceContrast *contrast, double *pressures)
{
	double running = pce_ramp(pce_rise(contrast, PCE_KPI_MAINTENANCE), 0.05, 0.3) *
					 (1 - flooded(contrast, false));
	double threads = fmax(0, pce_cpu_demand(contrast->now->maintenance) -
								 pce_cpu_demand(contrast->before->maintenance));

	pressures[PCE_DISK] += running * (added_data_bytes(contrast) + contrast->background_wal);
	pressures[PCE_DISK] += pce_backup_client_rise(contrast, PCE_KPI_IO_NEIGHBORS);
	pressures[PCE_CPU_DEMAND] += pce_backup_client_rise(contrast, PCE_KPI_CPU_NEIGHBORS);
	pressures[PCE_STANDBY] += running * contrast->background_wal;
	pressures[PCE_CPU_DEMAND] += threads;
	pressures[PCE_THROTTLE] += threads;
}

static void
describe_maintenance(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PceTally *job = pce_top_riser(contrast, PCE_KPI_MAINTENANCE);
	int32 pid;

	/* A dump is no job to the server, and a passing autovacuum is not the one at fault. */
	if (job != NULL && change != NULL && job->value < change->now->time / 4)
		job = NULL;
	if (job == NULL && change == NULL)
		return;
	pid = job ? job->pid : change->now->pid;
	finding->culprit =
		psprintf("pid %d %s", pid, job ? job->key.subject : pce_word_query(change->now));
	finding->chain = psprintf("%s competes with statements; the disks move %s/s more",
							  finding->culprit, pce_word_bytes(pce_added_disk_bytes(contrast)));
	finding->action =
		pce_word_signal(contrast, "cancel", pid,
						"then run it again throttled (vacuum_cost_delay, --max-rate) or off peak");
}

static double
claim_bulk_write(const PceContrast *contrast, const PceChange *change)
{
	double bytes = change->extra_wal_bytes;

	/* Few large calls, not many small ones, and a large part of all the WAL. */
	return pce_ramp(bytes / change->calls, 0.05 * MB, 0.25 * MB) *
		   pce_ramp(bytes / contrast->now->mean[PCE_KPI_WAL_BYTES], 0.15, 0.4) *
		   pce_ramp(bytes, 0.1 * MB, 0.5 * MB);
}

static void
describe_bulk_write(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	if (change == NULL)
		return;
	finding->culprit = psprintf("pid %d %s", change->now->pid, pce_word_query(change->now));
	finding->chain = psprintf("%s, from %s, writes %s of WAL a second, which commits queue behind",
							  finding->culprit, pce_word_application(change->now->application.text),
							  pce_word_bytes(change->extra_wal_bytes));
	finding->action = pce_word_signal(contrast, "cancel", change->now->pid,
									  "then run it in small batches, with pauses");
}

/* Checkpoints that overlap the incident, or ended just before: full-page images follow those too.
 */
static int
count_checkpoints(const PceContrast *contrast, const char **reason)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, contrast->events)
	{
		const PceEvent *event = lfirst(cell);

		if (pce_text_is(event->kind, "checkpoint") &&
			Max(event->ts, event->ended) >= contrast->before->window.until)
		{
			count++;
			*reason = event->subject;
		}
	}
	return count;
}

static void
press_checkpoints(const PceContrast *contrast, double *pressures)
{
	const char *reason;
	double running = fmax(pce_ramp(pce_rise(contrast, PCE_KPI_CHECKPOINTING), 0.02, 0.2),
						  count_checkpoints(contrast, &reason) > 0);
	double images = BLCKSZ * pce_rise(contrast, PCE_KPI_WAL_FULL_PAGES);

	running *= 1 - flooded(contrast, true);
	pressures[PCE_DISK] += running * (images + added_data_bytes(contrast));
	pressures[PCE_STANDBY] += running * images;
	pressures[PCE_CPU_DEMAND] +=
		running * fmax(0, pce_cpu_demand(contrast->now->checkpoint) -
							  pce_cpu_demand(contrast->before->checkpoint));
}

static void
describe_checkpoints(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const char *reason = NULL;
	int count = count_checkpoints(contrast, &reason);

	reason = pce_word_subject(pce_top_riser(contrast, PCE_KPI_CHECKPOINTING), reason);
	if (pce_text_has(reason, "wal"))
	{
		finding->culprit = "checkpoints forced by WAL volume, max_wal_size";
		finding->action = "ALTER SYSTEM SET max_wal_size = '16GB'; SELECT pg_reload_conf(); -- or "
						  "whatever holds a checkpoint_timeout's worth of WAL";
	}
	else if (pce_text_has(reason, "time"))
	{
		finding->culprit = "timed checkpoints, checkpoint_timeout";
		finding->action = "ALTER SYSTEM SET checkpoint_timeout = '15min'; ALTER SYSTEM SET "
						  "checkpoint_completion_target = 0.9; SELECT pg_reload_conf();";
	}
	else
	{
		finding->culprit = "requested checkpoints (CHECKPOINT or a backup)";
		finding->action =
			"Stop the job that runs CHECKPOINT, and take backups with --checkpoint=spread.";
	}
	finding->chain =
		psprintf("%d checkpoints ended, and one ran for %.0f%% of the time; full-page "
				 "images went from %s to %s a second, and commits queue behind the writes",
				 count, 100 * fmax(0, contrast->now->mean[PCE_KPI_CHECKPOINTING]),
				 pce_word_number(contrast->before->mean[PCE_KPI_WAL_FULL_PAGES]),
				 pce_word_number(contrast->now->mean[PCE_KPI_WAL_FULL_PAGES]));
}

const PceCause pce_write_causes[] = {
	{
		.name = "maintenance",
		.claim = claim_maintenance,
		.press = press_maintenance,
		.describe = describe_maintenance,
		.risk =
			"The work is lost and still has to be done; a cancelled concurrent index build leaves an invalid index.",
		PCE_KPIS(PCE_KPI_MAINTENANCE),
		.triggers = "vacuum",
		.lookalikes = "bulk_write checkpoint_pressure storage_slow noisy_neighbor",
	},
	{
		.name = "bulk_write",
		.claim = claim_bulk_write,
		.describe = describe_bulk_write,
		.risk = "What it has written is rolled back, and is left for vacuum to remove.",
		PCE_KPIS(PCE_KPI_WAL_BYTES),
		.lookalikes = "checkpoint_pressure maintenance storage_slow load_surge",
	},
	{
		.name = "checkpoint_pressure",
		.press = press_checkpoints,
		.describe = describe_checkpoints,
		.risk = "Fewer checkpoints need more disk for WAL, and make crash recovery longer.",
		PCE_KPIS(PCE_KPI_CHECKPOINTING, PCE_KPI_WAL_FULL_PAGES),
		.triggers = "wal_size checkpoint",
		.lookalikes = "bulk_write maintenance storage_slow",
	},
	{0},
};
