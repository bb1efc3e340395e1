/*
 * Chooses the window and the baseline, by replaying recent history through a slowdown tracker.
 */
#include "store/baseline.h"

#include <math.h>

#include "utils/timestamp.h"

#include "store/experiments.h"
#include "store/slowdown.h"

#define RECENT_US (15 * USECS_PER_MINUTE)

/* Far enough back to see the start of the longest slowdown, and the healthy time before it. */
#define REPLAY_US (65 * USECS_PER_MINUTE)

/* And of a stall that fills all of that. */
#define STALL_REPLAY_US (2 * USECS_PER_DAY)

/* The window when nothing is slow. */
#define LATEST_US (30 * USECS_PER_SEC)

/* A fault's backlog outlasts it. */
#define AFTERMATH_US (2 * USECS_PER_SEC)

typedef struct Replay
{
	PceKpi target;
	const PceFilter *filter;
	PceExperiment *experiments;
	int nexperiments;
	TimestampTz first;
	TimestampTz end;
	bool stalled; /* in the last slice */
	PceTracker level;

	/* Transactions can slow down while their statements do not, or a noisy target hides it. */
	PceTracker transactions;
} Replay;

bool
pce_kpi_bad_when_low(PceKpi kpi)
{
	return kpi == PCE_KPI_THROUGHPUT || kpi == PCE_KPI_CALLS || kpi == PCE_KPI_COMMITS ||
		   kpi == PCE_KPI_ROWS || kpi == PCE_KPI_MEMORY_AVAILABLE || kpi == PCE_KPI_SYNC_STANDBYS ||
		   pce_kpis[kpi].tier == PCE_TIER_LIMIT;
}

void
pce_slice_load(const PceSlice *slice, const PceFilter *filter, double *db_time, double *calls)
{
	double time_s = 0;
	double ncalls = 0;

	if (filter == NULL)
	{
		*db_time = slice->kpis[PCE_KPI_DB_TIME];
		*calls = slice->kpis[PCE_KPI_CALLS];
		return;
	}
	for (int i = 0; i < slice->nstatements; i++)
		if (!slice->statements[i].nested && pce_filter_statement(filter, &slice->statements[i]))
		{
			time_s += slice->statements[i].total_ms / 1000;
			ncalls += slice->statements[i].calls;
		}

	/* Clocks are exact, but only samples know of pids and waits. */
	if (pce_filter_sample_only_column(filter) != NULL)
	{
		time_s = 0;
		for (int i = 0; i < slice->nsamples; i++)
			if (slice->samples[i].db_time && pce_filter_sample(filter, &slice->samples[i]))
				time_s += slice->samples[i].weight;
	}
	*db_time = time_s / slice->seconds;
	*calls = ncalls / slice->seconds;
}

static bool
during_experiment(const Replay *replay, TimestampTz ts)
{
	for (int i = 0; i < replay->nexperiments; i++)
		if (ts + USECS_PER_SEC > replay->experiments[i].began &&
			ts - AFTERMATH_US < replay->experiments[i].ended)
			return true;
	return false;
}

static void
feed_slice(const PceSlice *slice, void *arg)
{
	Replay *replay = arg;
	const double *kpis = slice->kpis;
	PceBeat level = {.time = kpis[replay->target], .calls = 1};
	PceBeat transaction = {.time = kpis[PCE_KPI_DB_TIME] + kpis[PCE_KPI_IDLE_IN_TRANSACTION],
						   .calls = kpis[PCE_KPI_THROUGHPUT]};

	if (replay->target == PCE_KPI_LATENCY)
		pce_slice_load(slice, replay->filter, &level.time, &level.calls);
	else if (pce_kpi_bad_when_low(replay->target))
		level.time = 1 / (level.time + 1e-3);

	replay->stalled =
		kpis[PCE_KPI_LATENCY] > 100 &&
		kpis[PCE_KPI_WAIT_LOCK] + kpis[PCE_KPI_WAIT_REPLICATION] > kpis[PCE_KPI_DB_TIME] / 2;
	if (replay->first == 0)
		replay->first = slice->ts;
	for (int i = 0; i < slice->seconds; i++)
	{
		TimestampTz ts = slice->ts + i * USECS_PER_SEC;

		level.second = transaction.second = ts / USECS_PER_SEC;
		level.excluded = transaction.excluded = during_experiment(replay, ts);
		pce_tracker_feed(&replay->level, &level);
		if (pce_kpis[replay->target].tier == PCE_TIER_OUTCOME && replay->filter == NULL)
			pce_tracker_feed(&replay->transactions, &transaction);
		replay->end = ts + USECS_PER_SEC;
	}
}

static Replay *
replay_window(PceKpi target, const PceFilter *filter, PceWindow window)
{
	Replay *replay = palloc0(sizeof(Replay));
	PceTrackerRules rules = {.ratio = 2, .persistence = 4};
	int parts = PCE_PART_KPIS;

	if (target == PCE_KPI_LATENCY)
		rules.min_excess = filter ? 0.01 : 0.05;
	else if (pce_kpi_bad_when_low(target))
		rules.ratio = 1.5;
	pce_tracker_init(&replay->level, &rules);
	rules.calls_fall = true;
	rules.min_calls = 5;
	pce_tracker_init(&replay->transactions, &rules);

	if (filter != NULL)
		parts |= PCE_PART_STATEMENTS;
	if (filter != NULL && pce_filter_sample_only_column(filter) != NULL)
		parts |= PCE_PART_SAMPLES;
	replay->target = target;
	replay->filter = filter;
	replay->nexperiments = pce_experiments_in(&window, &replay->experiments);
	pce_history_scan(&window, parts, feed_slice, replay);
	return replay;
}

static Replay *
replay_until(PceKpi target, const PceFilter *filter, const char *node, TimestampTz until)
{
	Replay *replay = replay_window(target, filter, (PceWindow){until - REPLAY_US, until, node});

	if (!replay->stalled || replay->level.open ||
		replay->first > until - REPLAY_US + USECS_PER_MINUTE)
		return replay;
	pfree(replay);
	return replay_window(target, filter, (PceWindow){until - STALL_REPLAY_US, until, node});
}

static const PceTracker *
latest_slowdown(const Replay *replay)
{
	const PceTracker *level = &replay->level;
	const PceTracker *transactions = &replay->transactions;

	if (transactions->found &&
		(!level->found || transactions->latest.span.since > level->latest.span.until))
		return transactions;
	return level;
}

bool
pce_find_slowdown(PceKpi target, const PceFilter *filter, PceWindow *window)
{
	TimestampTz now = GetCurrentTimestamp();
	Replay *replay = replay_until(target, filter, window->node, now);
	const PceTracker *tracker = latest_slowdown(replay);
	bool found = tracker->found && tracker->latest.span.until * USECS_PER_SEC > now - RECENT_US;

	if (found)
	{
		window->since = Max(tracker->latest.span.since * USECS_PER_SEC, now - RECENT_US);
		window->until = tracker->latest.span.until * USECS_PER_SEC;
	}
	else
	{
		/* Leave half of a short history for the baseline. */
		int64 half_s = (replay->end - replay->first) / USECS_PER_SEC / 2;

		window->until = replay->end > now - RECENT_US ? replay->end : now;
		window->since = window->until - Min(LATEST_US, Max(half_s, 1) * USECS_PER_SEC);
	}
	pfree(replay);
	return found;
}

bool
pce_find_baseline(PceKpi target, const PceFilter *filter, const PceWindow *window,
				  PceWindow *baseline)
{
	TimestampTz until = Min(window->since, GetCurrentTimestamp());
	Replay *replay;
	PceSpan span;

	if (until < STALL_REPLAY_US)
		return false;

	/* The second before the window may hold the start of the trouble. */
	replay = replay_until(target, filter, window->node, until - USECS_PER_SEC);
	span = pce_tracker_baseline(
		replay->transactions.open && !replay->level.open ? &replay->transactions : &replay->level);
	pfree(replay);
	*baseline = (PceWindow){span.since * USECS_PER_SEC, span.until * USECS_PER_SEC, window->node};
	return span.until > span.since;
}
