/*
 * A table of KPIs in time order, and summaries of its columns.  A missing value is NaN; nothing is
 * infinite.
 */
#ifndef PCE_CAUSAL_FRAME_H
#define PCE_CAUSAL_FRAME_H

#include "causal/env.h"

typedef struct PceDataFrame
{
	int ncolumns;
	int nrows;
	const char **names;
	int64_t *ts; /* microseconds, increasing */
	double **columns;

	/*
	 * Statements a second in each row, at least 1; or NULL.  It weighs the rows in every fit, and
	 * in the mean of a column that is measured per statement.
	 */
	double *exposure;
} PceDataFrame;

/* Times in [since, until). */
typedef struct PceTimeSpan
{
	int64_t since;
	int64_t until;
} PceTimeSpan;

typedef struct PceSummary
{
	int count; /* of values present; with none, the rest is NaN */
	double mean;
	double sd;
	double low;
	double high;
} PceSummary;

/* The column of that name, or -1. */
extern int pce_frame_find(const PceDataFrame *frame, const char *name);

/* The number of rows before a time. */
extern int pce_frame_locate(const PceDataFrame *frame, int64_t ts);

/* A view of rows first to end - 1, or of a span, which shares the frame's values. */
extern PceDataFrame *pce_frame_rows(PceEnv *env, const PceDataFrame *frame, int first, int end);
extern PceDataFrame *pce_frame_during(PceEnv *env, const PceDataFrame *frame, PceTimeSpan span);

/* A view with these columns; one that the frame lacks is all missing. */
extern PceDataFrame *pce_frame_select(PceEnv *env, const PceDataFrame *frame, const char **names,
									  int nnames);

/* The row to take as number "index" of "count" spread evenly, yet out of step with any cycle. */
extern int pce_spread_row(int index, int count, int nrows);

/* Weights may be NULL. */
extern PceSummary pce_summarize(const double *values, const double *weights, int nrows);

/* Sorts the values present, or an even sample of at most "most", into scratch memory. */
extern double *pce_sorted_sample(PceEnv *env, const double *values, int nrows, int most,
								 int *count);

/* NaN if no value is present. */
extern double pce_quantile(PceEnv *env, const double *values, int nrows, double fraction);

/* The correlation of each value with the next, 0 to 1. */
extern double pce_persistence(const double *values, int nrows);

#endif
