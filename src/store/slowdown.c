/*
 * Tells slowdowns from healthy time.
 *
 * Normal is the median level of the latest healthy seconds, weighted by their calls, so that a
 * starting workload soon outweighs the odd statements of an idle server.
 */
#include "store/slowdown.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LOOKBACK 8			  /* seconds in which slow ones are counted */
#define RECOVERY 5			  /* healthy seconds in a row that end a slowdown */
#define LONGEST_SLOWDOWN 3600 /* after this long, slow is the new normal */
#define MIN_NORMAL 6
#define MAX_NORMAL 120
#define GOOD_BASELINE 10
#define MAX_GAP 3
#define STALL_RATIO 100
#define LANDMARK_SECONDS 30
#define UNLIKE 4.0 /* a second this far from normal, in level or calls, breaks a baseline */

static const PceBeat *
beat_at(const PceTracker *tracker, int64_t index)
{
	return &tracker->beats[index % PCE_TRACKER_MEMORY];
}

static bool
was_slow(const PceTracker *tracker, int64_t index)
{
	return tracker->slow[index % PCE_TRACKER_MEMORY];
}

static int64_t
oldest(const PceTracker *tracker)
{
	return tracker->nbeats > PCE_TRACKER_MEMORY ? tracker->nbeats - PCE_TRACKER_MEMORY : 0;
}

static double
level_of(const PceBeat *beat)
{
	return beat->time / fmax(beat->calls, 1);
}

typedef struct Weighted
{
	double value;
	double weight;
} Weighted;

static int
by_value(const void *a, const void *b)
{
	double left = ((const Weighted *) a)->value;
	double right = ((const Weighted *) b)->value;

	return (left > right) - (left < right);
}

static double
quantile(const Weighted *sorted, int n, double fraction)
{
	double remaining = 0;

	for (int i = 0; i < n; i++)
		remaining += fraction * sorted[i].weight;
	for (int i = 0; i < n - 1; i++)
	{
		remaining -= sorted[i].weight;
		if (remaining < 0)
			return sorted[i].value;
	}
	return sorted[n - 1].value;
}

static void
update_normal(PceTracker *tracker)
{
	Weighted levels[MAX_NORMAL];
	Weighted calls[MAX_NORMAL];
	int n = 0;

	for (int64_t i = tracker->nbeats - 1; i >= oldest(tracker) && n < MAX_NORMAL; i--)
	{
		const PceBeat *beat = beat_at(tracker, i);

		if (beat->excluded || was_slow(tracker, i))
			continue;
		levels[n] = (Weighted){level_of(beat), fmax(beat->calls, 1)};
		calls[n] = (Weighted){beat->calls, fmax(beat->calls, 1)};
		n++;
	}
	if (n < MIN_NORMAL)
		return;
	qsort(levels, n, sizeof(Weighted), by_value);
	qsort(calls, n, sizeof(Weighted), by_value);
	tracker->normal_level = quantile(levels, n, 0.5);
	tracker->upper_level = quantile(levels, n, 0.8);
	tracker->normal_calls = quantile(calls, n, 0.5);
	tracker->has_normal = tracker->normal_calls >= tracker->rules.min_calls;
}

static bool
exceeds(const PceTracker *tracker, const PceBeat *beat, double level)
{
	return level_of(beat) > level &&
		   beat->time - tracker->normal_level * beat->calls > tracker->rules.min_excess;
}

/* Work arriving at a nearly idle server has nothing to be slower than. */
static bool
nearly_idle(double calls, double later_calls)
{
	return calls < 20 && later_calls > 10 * fmax(calls, 1);
}

static bool
is_slow(const PceTracker *tracker, const PceBeat *beat)
{
	if (!tracker->has_normal)
		return false;
	if (tracker->rules.calls_fall && beat->calls > 0.75 * tracker->normal_calls)
		return false;

	if (nearly_idle(tracker->normal_calls, beat->calls))
		return false;
	return exceeds(tracker, beat,
				   fmax(tracker->rules.ratio * tracker->normal_level, 1.3 * tracker->upper_level));
}

static bool
is_typical(const PceTracker *tracker, const PceBeat *beat)
{
	if (beat->excluded)
		return false;
	if (!tracker->has_normal)
		return true;

	/* A handful of calls a second varies too much to judge by. */
	if (tracker->normal_calls >= 20 && (beat->calls * UNLIKE < tracker->normal_calls ||
										beat->calls > UNLIKE * tracker->normal_calls))
		return false;
	return !exceeds(tracker, beat, UNLIKE * tracker->normal_level);
}

/*
 * The latest good stretch of typical seconds before the given one, else the longest.  It may hold
 * blips of up to so many seconds, but never an excluded one.
 */
static PceSpan
typical_stretch(const PceTracker *tracker, int64_t end, int blip)
{
	PceSpan best = {0, 0};
	PceSpan run = {0, 0};

	for (int64_t i = end - 1; i >= oldest(tracker); i--)
	{
		const PceBeat *beat = beat_at(tracker, i);
		bool typical = is_typical(tracker, beat);

		if (beat->excluded || beat->second + (typical ? MAX_GAP : blip) < run.since)
		{
			if (best.until - best.since >= GOOD_BASELINE)
				break;
			run = (PceSpan){0, 0};
		}
		if (!typical)
			continue;
		if (run.until == 0)
			run.until = beat->second + 1;
		run.since = beat->second;
		if (run.until - run.since > best.until - best.since)
			best = run;
		if (run.until - run.since >= MAX_NORMAL)
			break;
	}
	return best;
}

/* A baseline with blips in it is better than none. */
static PceSpan
baseline_before(const PceTracker *tracker, int64_t end)
{
	PceSpan clean = typical_stretch(tracker, end, 0);

	return clean.until - clean.since >= PCE_MIN_BASELINE_S
			   ? clean
			   : typical_stretch(tracker, end, MAX_GAP - 1);
}

static void
add_landmark(PceTracker *tracker, int64_t second)
{
	PceLandmark landmark = {baseline_before(tracker, tracker->nbeats), tracker->normal_level,
							tracker->normal_calls};

	tracker->next_landmark = second + LANDMARK_SECONDS;
	if (landmark.span.until - landmark.span.since >= GOOD_BASELINE)
		tracker->landmarks[tracker->nlandmarks++ % PCE_TRACKER_LANDMARKS] = landmark;
}

/*
 * Normal follows a gradual slowdown, so that none opens.  If it has crept up to a slow level, this
 * is the latest stretch from before; else NULL.
 */
static const PceLandmark *
before_creep(const PceTracker *tracker)
{
	int n = tracker->nlandmarks < PCE_TRACKER_LANDMARKS ? (int) tracker->nlandmarks
														: PCE_TRACKER_LANDMARKS;
	Weighted levels[PCE_TRACKER_LANDMARKS];
	int nlevels = 0;
	const PceLandmark *latest = NULL;
	double lowest;

	for (int i = 0; i < n; i++)
		if (!nearly_idle(tracker->landmarks[i].calls, tracker->normal_calls))
			levels[nlevels++] = (Weighted){tracker->landmarks[i].level, 1};
	if (nlevels == 0)
		return NULL;
	qsort(levels, nlevels, sizeof(Weighted), by_value);
	lowest = quantile(levels, nlevels, 0.1);
	if (tracker->normal_level < tracker->rules.ratio * lowest)
		return NULL;
	for (const PceLandmark *mark = tracker->landmarks; mark < tracker->landmarks + n; mark++)
		if (mark->level <= 1.2 * lowest && !nearly_idle(mark->calls, tracker->normal_calls) &&
			(latest == NULL || mark->span.until > latest->span.until))
			latest = mark;
	return latest;
}

static PceTransition
follow_slowdown(PceTracker *tracker, const PceBeat *beat)
{
	PceSpan *span = &tracker->latest.span;
	bool stalled = beat->calls * UNLIKE < tracker->normal_calls &&
				   level_of(beat) > STALL_RATIO * tracker->normal_level;

	/* A stall never becomes normal. */
	if (beat->second - span->since >= LONGEST_SLOWDOWN && !stalled)
	{
		tracker->nbeats = 0;
		tracker->has_normal = false;
	}
	else if (is_slow(tracker, beat))
	{
		span->until = beat->second + 1;
		return PCE_STEADY;
	}
	else if (beat->second + 1 - span->until < RECOVERY)
		return PCE_STEADY;
	tracker->open = false;
	return PCE_CLOSED;
}

void
pce_tracker_init(PceTracker *tracker, const PceTrackerRules *rules)
{
	memset(tracker, 0, sizeof(*tracker));
	tracker->rules = *rules;
}

PceTransition
pce_tracker_feed(PceTracker *tracker, const PceBeat *beat)
{
	int64_t onset = 0;
	int nslow = 0;

	if (!isfinite(beat->time) || !isfinite(beat->calls) ||
		(tracker->nbeats > 0 && beat->second <= beat_at(tracker, tracker->nbeats - 1)->second))
		return PCE_STEADY;
	if (tracker->open)
		return follow_slowdown(tracker, beat);

	tracker->slow[tracker->nbeats % PCE_TRACKER_MEMORY] = is_slow(tracker, beat);
	tracker->beats[tracker->nbeats % PCE_TRACKER_MEMORY] = *beat;
	tracker->nbeats++;

	for (int64_t i = tracker->nbeats - 1;
		 i >= oldest(tracker) && beat_at(tracker, i)->second > beat->second - LOOKBACK; i--)
		if (was_slow(tracker, i))
		{
			nslow++;
			onset = i;
		}
	if (nslow < tracker->rules.persistence)
	{
		/* The busy seconds of a surge would outweigh normal before it could be called slow. */
		if (nslow == 0)
			tracker->calm_at = beat->second;
		else if (beat->second - tracker->calm_at <= LOOKBACK)
			return PCE_STEADY;

		/* Once it rests on many seconds, normal moves too slowly to need every one. */
		if (tracker->nbeats < MAX_NORMAL || tracker->nbeats % 5 == 0)
			update_normal(tracker);
		if (tracker->has_normal && beat->second >= tracker->next_landmark)
			add_landmark(tracker, beat->second);
		return PCE_STEADY;
	}

	tracker->latest.span = (PceSpan){beat_at(tracker, onset)->second, beat->second + 1};

	/* The second before the first slow one may hold the start of the trouble. */
	tracker->latest.baseline = baseline_before(tracker, onset - 1);
	tracker->nbeats = onset;
	tracker->open = true;
	tracker->found = true;
	return PCE_OPENED;
}

PceSpan
pce_tracker_baseline(const PceTracker *tracker)
{
	const PceLandmark *landmark = before_creep(tracker);

	if (tracker->open)
		return tracker->latest.baseline;
	return landmark ? landmark->span : baseline_before(tracker, tracker->nbeats);
}
