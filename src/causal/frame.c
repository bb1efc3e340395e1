/*
 * Views and summaries of frames.
 */
#include "causal/frame.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>

#define QUANTILE_SAMPLE 4096

int
pce_frame_find(const PceDataFrame *frame, const char *name)
{
	for (int column = 0; column < frame->ncolumns; column++)
		if (strcmp(frame->names[column], name) == 0)
			return column;
	return -1;
}

int
pce_frame_locate(const PceDataFrame *frame, int64_t ts)
{
	int low = 0;
	int high = frame->nrows;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (frame->ts[middle] < ts)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

PceDataFrame *
pce_frame_rows(PceEnv *env, const PceDataFrame *frame, int first, int end)
{
	PceDataFrame *view = pce_alloc(env, 1, sizeof(PceDataFrame));

	*view = *frame;
	view->nrows = end > first ? end - first : 0;
	view->ts += first;
	if (view->exposure)
		view->exposure += first;
	view->columns = pce_alloc(env, frame->ncolumns, sizeof(double *));
	for (int column = 0; column < frame->ncolumns; column++)
		view->columns[column] = frame->columns[column] + first;
	return view;
}

PceDataFrame *
pce_frame_during(PceEnv *env, const PceDataFrame *frame, PceTimeSpan span)
{
	return pce_frame_rows(env, frame, pce_frame_locate(frame, span.since),
						  pce_frame_locate(frame, span.until));
}

PceDataFrame *
pce_frame_select(PceEnv *env, const PceDataFrame *frame, const char **names, int nnames)
{
	PceDataFrame *view = pce_alloc(env, 1, sizeof(PceDataFrame));
	double *missing = NULL;

	*view = *frame;
	view->ncolumns = nnames;
	view->names = names;
	view->columns = pce_alloc(env, nnames, sizeof(double *));
	for (int i = 0; i < nnames; i++)
	{
		int column = pce_frame_find(frame, names[i]);

		pce_tick(env);
		if (column < 0 && missing == NULL)
		{
			missing = pce_alloc(env, frame->nrows, sizeof(double));
			for (int row = 0; row < frame->nrows; row++)
				missing[row] = NAN;
		}
		view->columns[i] = column < 0 ? missing : frame->columns[column];
	}
	return view;
}

int
pce_spread_row(int index, int count, int nrows)
{
	if (count >= nrows)
		return index;

	int64_t first = (int64_t) index * nrows / count;
	int64_t end = ((int64_t) index + 1) * nrows / count;

	return (int) (first + (int64_t) (pce_scatter(index) % (uint64_t) (end - first)));
}

PceSummary
pce_summarize(const double *values, const double *weights, int nrows)
{
	PceSummary summary = {0, NAN, NAN, NAN, NAN};
	double origin = 0; /* a value of the column: raw ones near 1e12 would swamp the variance */
	double total = 0;
	double sum = 0;
	double squares = 0;

	for (int row = 0; row < nrows; row++)
	{
		double value = values[row];
		double weight = weights ? weights[row] : 1;

		if (isnan(value))
			continue;
		if (summary.count++ == 0)
			origin = summary.low = summary.high = value;
		if (value < summary.low)
			summary.low = value;
		if (value > summary.high)
			summary.high = value;
		total += weight;
		sum += weight * (value - origin);
		squares += weight * (value - origin) * (value - origin);
	}
	if (summary.count > 0)
	{
		summary.mean = origin + sum / total;
		summary.sd = sqrt(fmax(0, squares / total - (sum / total) * (sum / total)));
	}
	return summary;
}

double *
pce_sorted_sample(PceEnv *env, const double *values, int nrows, int most, int *count)
{
	int present = 0;

	for (int row = 0; row < nrows; row++)
		present += !isnan(values[row]);

	int wanted = present < most ? present : most;
	double *sample = pce_scratch(env, wanted, sizeof(double));
	int next = pce_spread_row(0, wanted, present);

	*count = 0;
	for (int row = 0, seen = 0; *count < wanted; row++)
	{
		if (isnan(values[row]) || seen++ != next)
			continue;
		sample[(*count)++] = values[row];
		next = pce_spread_row(*count, wanted, present);
	}
	gsl_sort(sample, 1, wanted);
	pce_tick(env);
	return sample;
}

double
pce_quantile(PceEnv *env, const double *values, int nrows, double fraction)
{
	PceBlock *mark = env->scratch;
	int count;
	double *sample = pce_sorted_sample(env, values, nrows, QUANTILE_SAMPLE, &count);
	double quantile = count ? gsl_stats_quantile_from_sorted_data(sample, 1, count, fraction) : NAN;

	pce_rewind(env, mark);
	return quantile;
}

double
pce_persistence(const double *values, int nrows)
{
	PceSummary summary = pce_summarize(values, NULL, nrows);
	double squares = 0;
	int pairs = 0;

	for (int row = 1; row < nrows; row++)
	{
		double step = values[row] - values[row - 1];

		if (isnan(step))
			continue;
		squares += step * step;
		pairs++;
	}
	if (pairs == 0 || !(summary.sd > 0))
		return 0;
	return pce_clamp(1 - squares / pairs / (2 * summary.sd * summary.sd), 0, 1);
}
