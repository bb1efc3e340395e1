/*
 * A histogram of durations from a microsecond to two hours, with four buckets to each doubling.
 * Needs no server.
 */
#ifndef PCE_RECORD_HISTOGRAM_H
#define PCE_RECORD_HISTOGRAM_H

#include <stdint.h>

#define PCE_HISTOGRAM_BUCKETS 128

typedef struct PceHistogram
{
	uint32_t counts[PCE_HISTOGRAM_BUCKETS];
} PceHistogram;

static inline void
pce_histogram_add(PceHistogram *histogram, int64_t duration_us)
{
	int bucket = duration_us > 0 ? (int) (duration_us & 3) : 0;

	if (duration_us >= 4)
	{
		int shift = 61 - __builtin_clzll((unsigned long long) duration_us);

		bucket = 4 * shift + (int) (duration_us >> shift);
	}
	histogram->counts[bucket < PCE_HISTOGRAM_BUCKETS ? bucket : PCE_HISTOGRAM_BUCKETS - 1]++;
}

/* Adds "source" to "target", and empties it. */
extern void pce_histogram_move(PceHistogram *target, PceHistogram *source);

/* The duration below which that fraction lies, interpolated in its bucket; NaN if empty. */
extern double pce_histogram_quantile_us(const PceHistogram *histogram, double fraction);

#endif
