/*
 * The watchdog's rules.
 */
#include "chaos/watchdog.h"

#include <math.h>
#include <sys/statvfs.h>

#include "access/xlog_internal.h"
#include "utils/timestamp.h"

#include "chaos/arming.h"
#include "record/ring.h"

/* One slow second is a spike, which healthy servers have too. */
#define SUSTAINED_S 2
#define BLIND_S 5

#define RECOVERED_RATIO 2
#define RECOVERED_MARGIN_MS 1

#define BYTES_PER_MB (1024.0 * 1024.0)

typedef struct Summary
{
	PceKpi kpi;
	int seconds;
	double sum;
	double least;
	double most;
} Summary;

static void
summarize_slice(const PceSlice *slice, void *argument)
{
	Summary *summary = argument;
	double value = slice->kpis[summary->kpi];

	if (isnan(value))
		return;
	summary->seconds += slice->seconds;
	summary->sum += value * slice->seconds;
	summary->least = fmin(summary->least, value);
	summary->most = fmax(summary->most, value);
}

/* Of the last recorded seconds, leaving out any that ended by the given time. */
static Summary
summarize(PceKpi kpi, int seconds, TimestampTz after)
{
	Summary summary = {.kpi = kpi, .least = NAN, .most = NAN};
	TimestampTz since = pce_ring_latest() - (seconds - 1) * USECS_PER_SEC;

	pce_ring_scan(Max(since, after - USECS_PER_SEC), DT_NOEND, PCE_PART_KPIS, summarize_slice,
				  &summary);
	return summary;
}

double
pce_recent_kpi(PceKpi kpi, int seconds)
{
	Summary summary = summarize(kpi, seconds, 0);

	return summary.seconds > 0 ? summary.sum / summary.seconds : NAN;
}

bool
pce_recovered(double usual_ms, TimestampTz since)
{
	Summary latency = summarize(PCE_KPI_LATENCY, SUSTAINED_S, since + USECS_PER_SEC);

	/* With nothing running before the fault, there is nothing to return to. */
	if (!(usual_ms > 0))
		return true;
	return pce_ring_latest() >= since &&
		   !(latency.most > RECOVERED_RATIO * usual_ms + RECOVERED_MARGIN_MS);
}

/* The caller's option can only tighten the operator's setting. */
static int
max_latency_ms(const PceOptions *options)
{
	return options->max_latency_ms > 0 ? Min(options->max_latency_ms, pce_chaos_max_latency_ms)
									   : pce_chaos_max_latency_ms;
}

static const char *
disk_alarm(void)
{
	static const char *const directories[] = {"base", XLOGDIR};

	for (size_t i = 0; i < lengthof(directories); i++)
	{
		struct statvfs disk;

		if (statvfs(directories[i], &disk) != 0)
			return psprintf("could not measure the free disk space of %s: %m", directories[i]);

		double free_mb = (double) disk.f_bavail * (double) disk.f_frsize / BYTES_PER_MB;

		if (free_mb < pce_chaos_min_free_disk_mb)
			return psprintf("free disk space is %.0f MB, under perfce.chaos_min_free_disk (%d MB)",
							free_mb, pce_chaos_min_free_disk_mb);
	}
	return NULL;
}

static const char *
replica_alarm(void)
{
	static const PceKpi lags[] = {PCE_KPI_STANDBY_WRITE_LAG, PCE_KPI_STANDBY_FLUSH_LAG,
								  PCE_KPI_STANDBY_REPLAY_LAG};

	for (size_t i = 0; i < lengthof(lags); i++)
	{
		double lag_ms = pce_recent_kpi(lags[i], 1);

		if (lag_ms > pce_chaos_max_replica_lag_ms)
			return psprintf("replica lag is %.0f ms, over perfce.chaos_max_replica_lag (%d ms)",
							lag_ms, pce_chaos_max_replica_lag_ms);
	}
	return NULL;
}

const char *
pce_watchdog_alarm(const PceOptions *options, TimestampTz began)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz latest = pce_ring_latest();

	/* A server that has just started has yet to record; after a clock step, what it has is ahead.
	 */
	TimestampTz heard = latest != 0 ? latest + USECS_PER_SEC : began;

	if (llabs(now - heard) > BLIND_S * USECS_PER_SEC)
		return psprintf("the watchdog has had no data for %d s", BLIND_S);

	Summary latency = summarize(PCE_KPI_LATENCY, SUSTAINED_S, 0);

	if (latency.seconds >= SUSTAINED_S && latency.least > max_latency_ms(options))
		return psprintf("latency is %.0f ms, over the limit of %d ms", latency.least,
						max_latency_ms(options));

	const char *alarm = replica_alarm();

	return alarm != NULL ? alarm : disk_alarm();
}

char *
pce_watchdog_rule(const PceOptions *options)
{
	return psprintf(
		"latency over %d ms for %d s, replica lag over %d ms, under %d MB of free disk, "
		"or no data for %d s",
		max_latency_ms(options), SUSTAINED_S, pce_chaos_max_replica_lag_ms,
		pce_chaos_min_free_disk_mb, BLIND_S);
}
