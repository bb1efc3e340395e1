/*
 * The slowdown tracker, on series with planted slowdowns.
 */
#include "store/slowdown.h"

#include "check.h"

static const PceTrackerRules rules = {.ratio = 2, .min_excess = 0.05, .persistence = 4};

static PceTracker tracker;
static int64_t second;
static int opened;
static int closed;

static void
start(void)
{
	pce_tracker_init(&tracker, &rules);
	second = 1000;
	opened = closed = 0;
}

/* Latency wobbles by a fifth either way. */
static void
feed(int seconds, double latency_ms, double calls, bool excluded)
{
	for (int i = 0; i < seconds; i++, second++)
	{
		double wobble = 1 + 0.2 * sin((double) second);
		PceBeat beat = {second, wobble * latency_ms * fmax(calls, 1) / 1000, calls, excluded};
		PceTransition transition = pce_tracker_feed(&tracker, &beat);

		opened += transition == PCE_OPENED;
		closed += transition == PCE_CLOSED;
	}
}

static void
finds_a_slowdown_and_its_baseline(void)
{
	start();
	feed(15, 1, 500, false);
	feed(10, 5, 500, false);
	CHECK(tracker.open);
	feed(10, 1, 500, false);
	CHECK_INT(opened, 1);
	CHECK_INT(closed, 1);
	CHECK_INT(tracker.latest.span.since, 1015);
	CHECK_INT(tracker.latest.span.until, 1025);
	CHECK_INT(tracker.latest.baseline.since, 1000);
	CHECK_INT(tracker.latest.baseline.until, 1014);
}

static void
drift_and_blips_are_healthy(void)
{
	start();
	for (int round = 0; round < 50; round++)
	{
		feed(20, 1, 500, false);
		feed(2, 30, 500, false);
		feed(20, 1.4, 900, false);
	}
	CHECK_INT(opened, 0);
}

static void
a_surge_does_not_become_normal_at_once(void)
{
	start();
	feed(15, 1, 500, false);
	feed(1, 3, 20000, false);
	feed(2, 1.6, 20000, false);
	feed(5, 3, 20000, false);
	CHECK_INT(opened, 1);
}

static void
a_total_stall_is_slow(void)
{
	start();
	feed(20, 1, 500, false);
	feed(5, 12000, 0, false);
	CHECK_INT(opened, 1);
}

static void
normal_is_frozen_until_slow_is_the_new_normal(void)
{
	start();
	feed(30, 1, 500, false);
	feed(3000, 4, 500, false);
	CHECK(tracker.open);
	CHECK_INT(pce_tracker_baseline(&tracker).until, 1029);
	feed(1000, 4, 500, false);
	CHECK_INT(opened, 1);
	CHECK_INT(closed, 1);
}

static void
a_stall_never_becomes_normal(void)
{
	start();
	feed(30, 1, 500, false);
	feed(10000, 12000, 0, false);
	CHECK(tracker.open);
	CHECK_INT(pce_tracker_baseline(&tracker).since, 1000);
}

static void
a_gradual_slowdown_is_held_against_its_start(void)
{
	start();
	feed(300, 1, 500, false);
	for (int minute = 0; minute < 30; minute++)
		feed(60, pow(1.08, minute), 500, false);
	CHECK_INT(opened, 0);
	CHECK(pce_tracker_baseline(&tracker).until < 1000 + 300 + 5 * 60);
}

static void
work_arriving_at_an_idle_server_is_no_slowdown(void)
{
	start();
	feed(60, 0.1, 1, false);
	feed(2, 900, 1, false);
	feed(20, 1, 500, false);
	CHECK_INT(opened, 0);
	feed(6, 5, 500, false);
	CHECK_INT(opened, 1);
	CHECK_INT(tracker.latest.baseline.since, 1062);
}

static void
baselines_avoid_experiments_and_gaps(void)
{
	start();
	feed(20, 1, 500, false);
	feed(30, 1.5, 500, true);
	feed(4, 1, 500, false);
	second += 100;
	feed(4, 1, 500, false);
	CHECK_INT(pce_tracker_baseline(&tracker).since, 1000);
	CHECK_INT(pce_tracker_baseline(&tracker).until, 1020);
}

static void
blips_join_a_baseline_only_if_they_leave_no_other(void)
{
	start();
	feed(7, 1, 500, false);
	feed(1, 30, 500, false);
	feed(4, 1, 500, false);
	CHECK_INT(pce_tracker_baseline(&tracker).until, 1007);

	start();
	for (int round = 0; round < 4; round++)
	{
		feed(1, 30, 500, false);
		feed(4, 1, 500, false);
	}
	CHECK_INT(pce_tracker_baseline(&tracker).since, 1001);
	CHECK_INT(pce_tracker_baseline(&tracker).until, 1020);
}

static void
ignores_unknown_and_repeated_seconds(void)
{
	start();
	feed(20, 1, 500, false);
	feed(10, NAN, 500, false);
	second = 1005;
	feed(10, 50, 500, false);
	CHECK_INT(opened, 0);
}

int
main(void)
{
	RUN(finds_a_slowdown_and_its_baseline);
	RUN(drift_and_blips_are_healthy);
	RUN(a_surge_does_not_become_normal_at_once);
	RUN(a_total_stall_is_slow);
	RUN(normal_is_frozen_until_slow_is_the_new_normal);
	RUN(a_stall_never_becomes_normal);
	RUN(a_gradual_slowdown_is_held_against_its_start);
	RUN(work_arriving_at_an_idle_server_is_no_slowdown);
	RUN(baselines_avoid_experiments_and_gaps);
	RUN(blips_join_a_baseline_only_if_they_leave_no_other);
	RUN(ignores_unknown_and_repeated_seconds);
	return check_done();
}
