/*
 * Merging and reading histograms of durations.
 */
#include "record/histogram.h"

#include <math.h>

void
pce_histogram_move(PceHistogram *target, PceHistogram *source)
{
	for (int bucket = 0; bucket < PCE_HISTOGRAM_BUCKETS; bucket++)
		target->counts[bucket] += source->counts[bucket];
	*source = (PceHistogram){{0}};
}

static double
lower_bound_us(int bucket)
{
	return bucket < 4 ? bucket : ldexp(4 + bucket % 4, bucket / 4 - 1);
}

double
pce_histogram_quantile_us(const PceHistogram *histogram, double fraction)
{
	double rank = 0;

	for (int bucket = 0; bucket < PCE_HISTOGRAM_BUCKETS; bucket++)
		rank += histogram->counts[bucket];
	rank *= fraction;

	for (int bucket = 0; bucket < PCE_HISTOGRAM_BUCKETS; bucket++)
	{
		double count = histogram->counts[bucket];

		if (count > 0 && rank <= count)
			return lower_bound_us(bucket) +
				   (lower_bound_us(bucket + 1) - lower_bound_us(bucket)) * rank / count;
		rank -= count;
	}
	return NAN;
}
