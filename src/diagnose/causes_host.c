/*
 * Causes outside the server: its disks, limits, neighbours, log and standbys.
 */
#include "diagnose/catalogue.h"

static void
describe_storage(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PcePeriod *now = contrast->now;
	bool by_requests = now->mean[PCE_KPI_IO_LIMIT_OPS] > 0;
	PceKpi limit = by_requests ? PCE_KPI_IO_LIMIT_OPS : PCE_KPI_IO_LIMIT_BYTES;
	const PceTally *limited = pce_top_tally(now, limit);
	const char *device =
		pce_word_subject(pce_top_riser(contrast, PCE_KPI_DISK_LATENCY), "the data disk");
	const char *file = pce_word_subject(pce_top_riser(contrast, PCE_TALLY_DISK_FILE), "files");

	if (limited != NULL && limited->peak > 0 && !(now->mean[PCE_KPI_IO_LIMIT_USED] < 0.25))
	{
		finding->culprit =
			psprintf("%s, limited by its cgroup to %s", pce_word_subject(limited, device),
					 by_requests ? psprintf("%.0f IOPS", limited->peak)
								 : psprintf("%s/s", pce_word_bytes(limited->peak)));
		finding->action =
			"Raise the cgroup's I/O limit (io.max, or blkio.throttle.* in cgroup v1).";
	}
	else
	{
		finding->culprit = psprintf("%s, %s -> %s ms a request", device,
									pce_word_number(contrast->before->mean[PCE_KPI_DISK_LATENCY]),
									pce_word_number(now->mean[PCE_KPI_DISK_LATENCY]));
		finding->action = "Check the device and the volume's limits or burst credits: iostat -x 1";
	}
	finding->chain =
		psprintf("I/O on %s takes longer with no more demand (writes went from %s to %s a "
				 "second): %s",
				 file, pce_word_number(contrast->before->mean[PCE_KPI_DISK_WRITES]),
				 pce_word_number(now->mean[PCE_KPI_DISK_WRITES]), finding->culprit);
}

static void
describe_throttle(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PcePeriod *now = contrast->now;
	double quota = now->mean[PCE_KPI_CPU_QUOTA];

	/* The window's edges may lie outside the time of the limit. */
	for (int bucket = 0; bucket < now->nbuckets; bucket++)
		quota = fmin(quota, now->series[bucket][PCE_KPI_CPU_QUOTA]);
	finding->culprit =
		psprintf("cgroup %s, %s cores",
				 pce_word_subject(pce_top_tally(now, PCE_KPI_CPU_QUOTA), "of the server"),
				 pce_word_number(quota));
	finding->chain =
		psprintf("the CPU limit went from %s to %s cores, and the server was throttled "
				 "for %.0f%% of the time",
				 pce_word_number(contrast->before->mean[PCE_KPI_CPU_QUOTA]), pce_word_number(quota),
				 100 * fmax(0, now->mean[PCE_KPI_CPU_THROTTLED]));
	finding->action = "Raise the cgroup's CPU limit (cpu.max, or cpu.cfs_quota_us in cgroup v1).";
}

/* On a host that was already busy, a newcomer takes its part from the others, and the total stays.
 */
static double
neighbor_rise(const PceContrast *contrast, PceKpi kpi)
{
	const PceTally *top = pce_top_riser(contrast, kpi);

	return fmax(pce_rise(contrast, kpi),
				top ? top->value - pce_tally_value(contrast->before, kpi, top->key.subject) : 0);
}

/*
 * A client or pooler on this host works harder when it sends us more, but rarely much harder than
 * we do.  That much of the neighbours' rise is a side effect.
 */
static double
neighbor_threads(const PceContrast *contrast)
{
	double requests = fmax(pce_ramp(pce_ratio(contrast, PCE_KPI_CALLS, 1), 1.15, 1.5),
						   pce_ramp(pce_rise(contrast, PCE_KPI_NEW_CONNECTIONS), 5, 20));
	double threads = fmax(pce_rise(contrast, PCE_KPI_RUNNABLE_NEIGHBORS),
						  pce_rise(contrast, PCE_KPI_CPU_NEIGHBORS));

	/* One that uses no more CPU than before is merely queueing, as we are. */
	threads *= pce_ramp(neighbor_rise(contrast, PCE_KPI_CPU_NEIGHBORS), 0.05, 0.3);
	return fmax(0, threads - requests * 2 * pce_rise(contrast, PCE_KPI_CPU_POSTGRES));
}

static bool
receives_backup(const PceContrast *contrast, PceKpi kpi)
{
	return pce_backup_client_rise(contrast, kpi) > pce_rise(contrast, kpi) / 2;
}

/* Our I/O waits at our own cgroup's limit, while the device has room for others who are outside it.
 */
static double
queued_above_device(const PceContrast *contrast)
{
	const double *now = contrast->now->mean;
	double bytes = (now[PCE_KPI_DISK_READ_BYTES] + now[PCE_KPI_DISK_WRITE_BYTES]) /
				   now[PCE_KPI_IO_LIMIT_BYTES];

	return now[PCE_KPI_IO_LIMIT_BYTES] > 0
			   ? pce_ramp(now[PCE_KPI_IO_LIMIT_USED], 0.4, 0.7) * pce_ramp(bytes, 1.1, 1.5) *
					 (1 - pce_ramp(now[PCE_KPI_DISK_BUSY], 0.6, 0.9))
			   : 0;
}

static void
press_neighbors(const PceContrast *contrast, double *pressures)
{
	double steal = pce_rise(contrast, PCE_KPI_CPU_STEAL);

	/* The hypervisor always takes a little more from a busier guest. */
	steal *= pce_ramp(steal / contrast->now->mean[PCE_KPI_CPU_COUNT], 0.1, 0.25);
	if (!receives_backup(contrast, PCE_KPI_CPU_NEIGHBORS))
		pressures[PCE_CPU_DEMAND] += neighbor_threads(contrast);
	pressures[PCE_CPU_DEMAND] += steal;
	pressures[PCE_CPU] += fmin(steal, contrast->excess[PCE_CPU]);
	if (!receives_backup(contrast, PCE_KPI_IO_NEIGHBORS))
		pressures[PCE_DISK] +=
			pce_rise(contrast, PCE_KPI_IO_NEIGHBORS) * (1 - queued_above_device(contrast));
}

static void
describe_neighbor(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const double *excess = contrast->excess;
	double cores = neighbor_rise(contrast, PCE_KPI_CPU_NEIGHBORS);
	double bytes = pce_rise(contrast, PCE_KPI_IO_NEIGHBORS);
	double steal = pce_rise(contrast, PCE_KPI_CPU_STEAL);
	double by_disk = (excess[PCE_WAL_IO] + excess[PCE_DATA_READ] + excess[PCE_DATA_WRITE]) *
					 pce_ramp(bytes / pce_added_disk_bytes(contrast), 0.05, 0.25) *
					 pce_ramp(bytes, 1e5, 1e6);
	bool disk = by_disk > excess[PCE_RUN_QUEUE] || (by_disk > 0 && fmax(cores, steal) < 0.3);
	const PceTally *program =
		pce_top_riser(contrast, disk ? PCE_KPI_IO_NEIGHBORS : PCE_KPI_CPU_NEIGHBORS);
	const char *name = pce_word_subject(program, "a program outside this container");

	if (!disk && steal > cores)
	{
		finding->culprit =
			psprintf("the hypervisor, CPU (steals %s cores)", pce_word_number(steal));
		finding->chain =
			"the hypervisor gives this machine's CPU time to others, and statements wait for it";
		finding->action = "Move to dedicated CPUs, or check the instance's burst credits.";
		return;
	}
	finding->culprit = disk ? psprintf("%s, disk I/O (%s/s)", name,
									   pce_word_bytes(program ? program->value : bytes))
							: psprintf("%s, CPU (%s cores)", name,
									   pce_word_number(program ? program->value : cores));
	finding->chain =
		disk ? psprintf(
				   "other programs move %s/s more on the disks, and our I/O queues behind theirs",
				   pce_word_bytes(bytes))
			 : psprintf(
				   "other programs use %s more cores, and %s sessions queue behind them for a CPU",
				   pce_word_number(cores), pce_word_number(contrast->now->states[PCE_RUN_QUEUE]));
	finding->action = program == NULL || program->pid == 0
						  ? "Stop or limit that program."
						  : psprintf("%s -p %d  # and its siblings; or stop or limit it",
									 disk ? "ionice -c 3" : "renice -n 19", program->pid);
}

static double
memory_limit_fell(const PceContrast *contrast)
{
	return pce_ramp(1 / pce_ratio(contrast, PCE_KPI_MEMORY_LIMIT, 0), 1.02, 1.15);
}

/*
 * A scan too large for the cache also refaults, and so does a library that is loaded after a long
 * rest.  Memory is the cause when there is less of it, or when the same work now waits for pages.
 */
static void
press_memory(const PceContrast *contrast, double *pressures)
{
	double thrashing = fmax(fmax(pce_ramp(pce_rise(contrast, PCE_KPI_MEMORY_REFAULTS), 20, 200),
								 pce_ramp(pce_rise(contrast, PCE_KPI_MEMORY_RECLAIM), 100, 1000)),
							pce_ramp(pce_rise(contrast, PCE_KPI_MEMORY_PRESSURE), 0.02, 0.2));
	double taken = fmax(pce_ramp(1 / pce_ratio(contrast, PCE_KPI_MEMORY_AVAILABLE, 0), 1.3, 2),
						memory_limit_fell(contrast));
	bool same_work = !(pce_ratio(contrast, PCE_KPI_BUFFERS_PER_CALL, 2) > 1.5 ||
					   pce_ratio(contrast, PCE_KPI_CALLS, 1) > 1.5);
	double refaults_alone =
		same_work *
		pce_ramp((contrast->excess[PCE_PAGING] + contrast->excess[PCE_DATA_READ]) /
					 contrast->total_excess,
				 0.02, 0.1) *
		(pce_added_disk_bytes(contrast) > 10 * pce_rise(contrast, PCE_KPI_IO_NEIGHBORS)) *
		pce_ramp(pce_rise(contrast, PCE_KPI_MEMORY_REFAULTS), 200, 1000);
	double evidence = fmax(thrashing * taken, refaults_alone);
	static const PceNode slowed[] = {PCE_CPU, PCE_DATA_READ, PCE_DATA_WRITE, PCE_WAL_IO,
									 PCE_OTHER_WAIT};

	for (size_t i = 0; i < lengthof(slowed); i++)
		pressures[slowed[i]] += evidence * contrast->excess[slowed[i]];
	pressures[PCE_DISK] += evidence * pce_rise(contrast, PCE_KPI_DISK_READ_BYTES);
	pressures[PCE_CPU_DEMAND] += evidence * fmax(pce_rise(contrast, PCE_KPI_CPU_POSTGRES), 0.3);
}

static void
describe_memory(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PcePeriod *now = contrast->now;
	const PceTally *cgroup = pce_top_tally(now, PCE_KPI_MEMORY_LIMIT);
	const PceTally *program = pce_top_riser(contrast, PCE_KPI_MEMORY_NEIGHBORS);
	double limit = now->mean[PCE_KPI_MEMORY_LIMIT];

	for (int bucket = 0; bucket < now->nbuckets; bucket++)
		limit = fmin(limit, now->series[bucket][PCE_KPI_MEMORY_LIMIT]);
	if (memory_limit_fell(contrast) == 0 && program != NULL &&
		pce_rise(contrast, PCE_KPI_MEMORY_NEIGHBORS) > 0.1 * limit)
	{
		finding->culprit =
			psprintf("%s, %s resident", program->key.subject, pce_word_bytes(program->peak));
		finding->action = "Stop that program, or limit its memory.";
	}
	else
	{
		finding->culprit = psprintf("memory limit %s of %s", pce_word_bytes(limit),
									pce_word_subject(cgroup, "the host"));
		finding->action =
			"Raise the limit (memory.max, or memory.limit_in_bytes in cgroup v1), or add memory.";
	}
	finding->chain =
		psprintf("the working set no longer fits: refaults went from %s to %s pages a second",
				 pce_word_number(contrast->before->mean[PCE_KPI_MEMORY_REFAULTS]),
				 pce_word_number(now->mean[PCE_KPI_MEMORY_REFAULTS]));
}

static void
describe_logging(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PceEvent *event = pce_setting_change(contrast, "log_");
	const char *destination =
		pce_word_subject(pce_top_riser(contrast, PCE_TALLY_LOG_FILE), "the log");

	finding->culprit =
		psprintf("%s (stderr), %s", destination,
				 event ? event->subject : "log_statement or log_min_duration_statement");
	finding->chain = psprintf("%s sessions are in writes to the %s, where they show no wait event",
							  pce_word_number(contrast->now->states[PCE_LOG_WRITE]), destination);
	finding->action =
		"ALTER SYSTEM SET log_statement = 'ddl'; ALTER SYSTEM SET log_min_duration_statement "
		"= '1s'; SELECT pg_reload_conf(); -- and check whatever reads the log";
}

/* Each stage's lag includes the one before it, so the first that is as slow as any is the one. */
static const PceTally *
lagging_standby(const PceContrast *contrast, const char **stage)
{
	static const struct
	{
		PceKpi kpi;
		const char *stage;
	} stages[] = {{PCE_KPI_STANDBY_WRITE_LAG, "write"},
				  {PCE_KPI_STANDBY_FLUSH_LAG, "flush"},
				  {PCE_KPI_STANDBY_REPLAY_LAG, "replay"}};
	const PceTally *standby = pce_top_tally(contrast->now, PCE_KPI_SYNC_STANDBYS);
	double worst = 0;

	if (standby == NULL)
		standby = pce_top_tally(contrast->before, PCE_KPI_SYNC_STANDBYS);
	*stage = "not answering: no write or flush";
	for (size_t i = 0; i < lengthof(stages); i++)
	{
		ListCell *cell;

		foreach (cell, pce_entries(contrast->now->tallies))
		{
			const PceTally *lag = lfirst(cell);
			double rise =
				lag->value - pce_tally_value(contrast->before, stages[i].kpi, lag->key.subject);

			if (lag->key.kind == (int) stages[i].kpi && rise > fmax(1, 2 * worst) &&
				(standby == NULL ||
				 pce_tally_value(contrast->now, PCE_KPI_SYNC_STANDBYS, lag->key.subject) > 0))
			{
				worst = rise;
				standby = lag;
				*stage = psprintf("%s lag %s ms%s", stages[i].stage, pce_word_number(lag->value),
								  i == 0 ? ", before any flush" : "");
			}
		}
	}
	return standby;
}

static void
describe_replication(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const char *stage;
	const PceTally *standby = lagging_standby(contrast, &stage);
	ListCell *cell;

	foreach (cell, pce_entries(contrast->now->heads))
	{
		const PceHead *head = lfirst(cell);

		if (head->caused[PCE_STANDBY] > 0)
		{
			finding->culprit = psprintf("this standby's replay (pid %d) holds %s", head->pid,
										head->object.text ? head->object.text : "a lock");
			finding->chain =
				"queries wait for an exclusive lock that replay took for a transaction on the primary";
			finding->action = "End that transaction on the primary.";
			return;
		}
	}
	finding->culprit =
		psprintf("%s, %s", pce_word_subject(standby, "the synchronous standby"), stage);
	finding->chain =
		psprintf("%s sessions wait at commit for %s",
				 pce_word_number(contrast->now->states[PCE_STANDBY]), finding->culprit);
	finding->action =
		"Repair the standby; or ALTER SYSTEM SET synchronous_standby_names = ''; SELECT pg_reload_conf();";
}

const PceCause pce_host_causes[] = {
	{
		.name = "storage_slow",
		.owns = PCE_OWNS(PCE_DISK),
		.describe = describe_storage,
		.risk = "A higher limit costs money, or takes from others on the same device.",
		PCE_KPIS(PCE_KPI_DISK_LATENCY, PCE_KPI_IO_LIMIT_OPS, PCE_KPI_IO_LIMIT_BYTES,
				 PCE_KPI_IO_LIMIT_USED),
		.triggers = "sync",
		.lookalikes = "noisy_neighbor bulk_write checkpoint_pressure cpu_throttled hot_row",
	},
	{
		.name = "cpu_throttled",
		.owns = PCE_OWNS(PCE_THROTTLE),
		.describe = describe_throttle,
		.risk = "The server takes CPU from others on the host.",
		PCE_KPIS(PCE_KPI_CPU_QUOTA, PCE_KPI_CPU_THROTTLED),
		.lookalikes = "noisy_neighbor load_surge expensive_query storage_slow",
	},
	{
		.name = "noisy_neighbor",
		.press = press_neighbors,
		.describe = describe_neighbor,
		.risk = "That program's own work slows down or stops.",
		PCE_KPIS(PCE_KPI_CPU_NEIGHBORS, PCE_KPI_RUNNABLE_NEIGHBORS, PCE_KPI_IO_NEIGHBORS,
				 PCE_KPI_CPU_STEAL),
		.lookalikes = "cpu_throttled load_surge expensive_query storage_slow",
	},
	{
		.name = "memory_pressure",
		.owns = PCE_OWNS(PCE_PAGING),
		.press = press_memory,
		.describe = describe_memory,
		.risk = "Memory given to the server is taken from others on the host.",
		PCE_KPIS(PCE_KPI_MEMORY_REFAULTS, PCE_KPI_MEMORY_LIMIT, PCE_KPI_MEMORY_NEIGHBORS),
		.triggers = "work_mem",
		.lookalikes = "storage_slow expensive_query noisy_neighbor",
	},
	{
		.name = "logging_stall",
		.owns = PCE_OWNS(PCE_LOG_WRITE),
		.describe = describe_logging,
		.risk = "Statements go unlogged, which an audit may forbid.",
		PCE_KPIS(PCE_KPI_OTHER_SLEEP),
		.triggers = "log_",
		.lookalikes = "storage_slow slow_client noisy_neighbor",
	},
	{
		.name = "replication_wait",
		.owns = PCE_OWNS(PCE_STANDBY),
		.describe = describe_replication,
		.risk =
			"Without a synchronous standby, a failover can lose commits that clients were told of.",
		PCE_KPIS(PCE_KPI_STANDBY_FLUSH_LAG, PCE_KPI_STANDBY_WRITE_LAG, PCE_KPI_STANDBY_REPLAY_LAG),
		.triggers = "synchronous_",
		.lookalikes = "storage_slow bulk_write hot_row",
	},
	{0},
};
