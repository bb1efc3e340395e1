/*
 * How far a KPI moved between a baseline and an incident, and when.
 */
#ifndef PCE_CAUSAL_SHIFT_H
#define PCE_CAUSAL_SHIFT_H

#include "causal/frame.h"

/* All NaN if either side has no value. */
typedef struct PceKpiShift
{
	double before; /* typical levels: half way between mean and median, to see brief spikes too */
	double after;
	double score;  /* their difference, in the baseline's standard deviations */
	double robust; /* the medians' difference, on a scale that also tames near-constant KPIs */
	bool moved;	   /* by more than noise and drift */
} PceKpiShift;

/* One for each column of two frames with the same columns. */
extern PceKpiShift *pce_shifts(PceEnv *env, const PceDataFrame *baseline,
							   const PceDataFrame *incident);

/* The rows, first to end - 1, that differ most from the rest; false if there are too few rows. */
extern bool pce_find_anomaly(PceEnv *env, const double *values, int nrows, int *first, int *end);

/* The same for a KPI that is bad only when it is high. */
extern bool pce_find_rise(PceEnv *env, const double *values, int nrows, int *first, int *end);

/* The row from which a KPI has left its baseline level for its incident level; -1 if it has not. */
extern int pce_find_onset(const double *values, int nrows, const PceKpiShift *shift);

#endif
