/*
 * Turns values that arrive in any order into a frame, within half of the memory budget.
 *
 * When they do not fit, whole stretches of time are left out, chosen by a hash of the time alone:
 * the result does not depend on the order of arrival.
 */
#ifndef PCE_CAUSAL_COLLECT_H
#define PCE_CAUSAL_COLLECT_H

#include "causal/frame.h"

#define PCE_MAX_KPIS 2000

/* Larger values would overflow sums of squares. */
#define PCE_MAX_MAGNITUDE 1e100

typedef struct PceCollector PceCollector;

typedef struct PceCollected
{
	int64_t repeated; /* values that shared a time and KPI with another, and were averaged */
	int thinning;	  /* about one row in 2^thinning was kept */
} PceCollected;

/* Rows in the favoured spans, which must outlive the collector, are the last to be left out. */
extern PceCollector *pce_collector(PceEnv *env, const PceTimeSpan *favoured, int nfavoured);

/* Adds a column and returns its number; the caller keeps within PCE_MAX_KPIS. */
extern int pce_collect_column(PceCollector *collector, const char *name);

/* Ignores a value that is not finite, or beyond PCE_MAX_MAGNITUDE. */
extern void pce_collect_value(PceCollector *collector, int64_t ts, int column, double value);

/*
 * Ends the collector.  KPIs scraped at staggered times are brought onto common rows.  The names and
 * columns have room for PCE_MAX_KPIS.
 */
extern PceDataFrame *pce_collect_frame(PceCollector *collector, PceCollected *report);

/* Whether a column only ever grows, apart from resets. */
extern bool pce_is_counter(const PceDataFrame *frame, int column);

/* Replaces a counter by its growth per second. */
extern void pce_counter_to_rate(PceDataFrame *frame, int column);

#endif
