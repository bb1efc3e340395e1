/*
 * The histogram of statement durations.
 */
#include <math.h>

#include "check.h"
#include "record/histogram.h"

static void
empty_has_no_quantile(void)
{
	PceHistogram histogram = {{0}};

	CHECK(isnan(pce_histogram_quantile_us(&histogram, 0.5)));
}

static void
one_duration_is_found_within_its_bucket(void)
{
	for (int64_t duration = 4; duration < INT64_C(8000000000); duration += duration / 7 + 1)
	{
		PceHistogram histogram = {{0}};

		pce_histogram_add(&histogram, duration);
		CHECK_NEAR(pce_histogram_quantile_us(&histogram, 0.5) / (double) duration, 1, 0.126);
	}
}

static void
quantiles_of_an_even_spread(void)
{
	PceHistogram halves[2] = {{{0}}, {{0}}};

	for (int duration = 0; duration < 8192; duration++)
		pce_histogram_add(&halves[duration >= 1000], duration);
	pce_histogram_move(&halves[0], &halves[1]);
	CHECK_NEAR(pce_histogram_quantile_us(&halves[0], 0.5), 4096, 1);
	CHECK_NEAR(pce_histogram_quantile_us(&halves[0], 0.99), 8110, 1);
	CHECK(isnan(pce_histogram_quantile_us(&halves[1], 0.5)));
}

static void
extremes_fall_into_the_end_buckets(void)
{
	PceHistogram histogram = {{0}};

	pce_histogram_add(&histogram, INT64_MIN);
	pce_histogram_add(&histogram, -1);
	pce_histogram_add(&histogram, INT64_MAX);
	CHECK_INT(histogram.counts[0], 2);
	CHECK_INT(histogram.counts[PCE_HISTOGRAM_BUCKETS - 1], 1);
}

int
main(void)
{
	RUN(empty_has_no_quantile);
	RUN(one_duration_is_found_within_its_bucket);
	RUN(quantiles_of_an_even_spread);
	RUN(extremes_fall_into_the_end_buckets);
	return check_done();
}
