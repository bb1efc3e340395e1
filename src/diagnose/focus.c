/*
 * Chooses and reads the periods to compare.
 *
 * People ask about "the last ten minutes" when one of them was slow.  Healthy time would dilute
 * every sign of the cause, so such a window is narrowed to its slow part.
 */
#include "diagnose/focus.h"

#include <math.h>

#include "utils/timestamp.h"

#include "diagnose/verdict.h"
#include "store/baseline.h"

/* A bucket is slow beyond this ratio, and counts for no more than the cap. */
#define SLOW_RATIO 2.0
#define RATIO_CAP 6.0

/* A window that is mostly slow stays as it is. */
#define MOSTLY 0.7

/* In a window that is healthy on the whole, a slow part must be this long and this slow. */
#define NOTABLE_US (10 * USECS_PER_SEC)
#define NOTABLE_RATIO 3.0

/* Leaves out the time that has no history, so that no bucket is wasted on it. */
static PcePeriod *
read_period(const PceRequest *request, PceWindow window)
{
	TimestampTz first;
	TimestampTz last;

	window.node = request->window.node;
	if (!pce_history_extent(window.node, &first, &last))
		first = last = GetCurrentTimestamp();
	window.since = Min(Max(window.since, first), last + USECS_PER_SEC);
	window.until = Max(Min(window.until, last + USECS_PER_SEC), window.since);
	return pce_period_read(&window, request->filter);
}

static PcePeriod *
read_baseline_before(const PceRequest *request, TimestampTz end)
{
	PceWindow after = {end, end, request->window.node};
	PceWindow baseline;

	if (!pce_find_baseline(request->target, request->filter, &after, &baseline))
		return NULL;
	return read_period(request, baseline);
}

/* The workload, or the recording, may have begun only inside the window. */
static const PcePeriod *
read_baseline(const PceRequest *request, const PcePeriod *now)
{
	const PcePeriod *before;
	const PcePeriod *inside;

	if (request->has_baseline)
		return read_period(request, request->baseline);
	before = read_baseline_before(request, now->window.since);
	if (request->find_window || (pce_check_data(before, now) == NULL && before->calls >= 1))
		return before;
	inside = read_baseline_before(request, now->window.until);
	if (pce_check_data(inside, now) != NULL)
		return before;

	/* Time that is slow from its first second is steady too, but is no measure of health. */
	return inside->mean[PCE_KPI_LATENCY] < PCE_PLAINLY_SLOW_MS ? inside : before;
}

static double
worse_by(PceKpi target, double value, double normal)
{
	return pce_kpi_bad_when_low(target) ? normal / value : value / normal;
}

/* The run of buckets with the greatest sum of scores (Kadane), which bridges short lulls. */
static bool
find_slow_part(const PcePeriods *periods, PceKpi target, PceWindow *part)
{
	const PcePeriod *now = periods->now;
	double normal = periods->before->mean[target];
	double best = 0;
	double sum = 0;
	int start = 0;
	int nbuckets = 0;

	*part = now->window;
	for (int bucket = 0; bucket < now->nbuckets; bucket++)
	{
		double ratio = worse_by(target, now->series[bucket][target], normal);

		if (sum <= 0)
		{
			sum = 0;
			start = bucket;
		}
		sum += isnan(ratio) ? -1 : fmin(ratio, RATIO_CAP) - SLOW_RATIO;
		if (sum > best)
		{
			best = sum;
			nbuckets = bucket + 1 - start;
			part->since = now->window.since + start * now->bucket_us;
			part->until = Min(part->since + nbuckets * now->bucket_us, now->window.until);
		}
	}
	if (nbuckets == 0 || nbuckets >= MOSTLY * now->nbuckets)
		return false;
	if (worse_by(target, now->mean[target], normal) >= SLOW_RATIO)
		return part->until - part->since >= NOTABLE_US / 2;
	return part->until - part->since >= NOTABLE_US && best / nbuckets + SLOW_RATIO >= NOTABLE_RATIO;
}

PcePeriods
pce_focus(const PceRequest *request)
{
	PceWindow window = request->window;
	PcePeriods periods = {0};

	if (request->find_window)
		pce_find_slowdown(request->target, request->filter, &window);
	periods.now = read_period(request, window);
	periods.before = read_baseline(request, periods.now);
	if (request->find_window || pce_check_data(periods.before, periods.now) != NULL ||
		!find_slow_part(&periods, request->target, &window))
		return periods;

	periods.narrowed = true;
	periods.now = read_period(request, window);
	if (!request->has_baseline)
	{
		const PcePeriod *nearer = read_baseline_before(request, window.since);

		if (pce_check_data(nearer, periods.now) == NULL)
			periods.before = nearer;
	}
	return periods;
}
