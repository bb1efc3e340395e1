/*
 * Chooses what to compare: the slowdown, and the healthy time before it.
 */
#ifndef PCE_STORE_BASELINE_H
#define PCE_STORE_BASELINE_H

#include "store/filter.h"
#include "store/history.h"

/* True for a KPI, such as throughput, that is bad when it falls. */
extern bool pce_kpi_bad_when_low(PceKpi kpi);

/* Database time and calls a second in a slice; a filter needs its samples and statements. */
extern void pce_slice_load(const PceSlice *slice, const PceFilter *filter, double *db_time,
						   double *calls);

/*
 * Sets window->since and until to the ongoing or most recent slowdown of the target in the last 15
 * minutes of window->node, and returns true.  Without one, sets them to the latest seconds.
 */
extern bool pce_find_slowdown(PceKpi target, const PceFilter *filter, PceWindow *window);

/* Finds recent healthy time before the window, clear of slowdowns and experiments; false if none.
 */
extern bool pce_find_baseline(PceKpi target, const PceFilter *filter, const PceWindow *window,
							  PceWindow *baseline);

#endif
