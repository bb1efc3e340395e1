/*
 * What the model keeps of a fitted equation: its held-out fit, its terms and its residual.
 */
#include "causal/equation_fit.h"

#include <math.h>
#include <string.h>

/* Sets the weights of all the design's columns in what the equation leaves unexplained. */
static void
residual_weights(const Equation *equation, int replicate, double *weights)
{
	memset(weights, 0, equation->moments->size * sizeof(double));
	weights[equation->y] = 1;
	for (int i = 0; i < equation->nparts; i++)
	{
		const Part *part = &equation->parts[i];
		const double *slopes = part->slopes[replicate];

		for (int k = 0; k < part->ncolumns; k++)
			weights[part->columns[k]] = (k > 0 ? slopes[k - 1] : 0) - slopes[k];
	}

	/* The constant makes the residual's mean zero. */
	const double *left_out =
		pce_moments_block(equation->moments, replicate > 0 ? replicate - 1 : 0);
	double share = replicate > 0;

	for (int column = 1; column < equation->moments->size; column++)
		weights[0] -= weights[column] *
					  (equation->moments->total[column] - share * left_out[column]) /
					  (equation->moments->total[0] - share * left_out[0]);
}

static double
sum_of_squares(const double *matrix, const double *weights, int size)
{
	double sum = 0;

	for (int i = 0; i < size; i++)
		for (int j = 0; weights[i] != 0 && j < size; j++)
			sum += weights[i] * weights[j] * PCE_CELL(matrix, size, i, j);
	return sum;
}

/* The part of y's variance that the equation explains in blocks that it was not fitted on. */
double
pce_held_out_fit(const Equation *equation, double *weights)
{
	const PceMoments *moments = equation->moments;
	double error = 0;

	for (int block = 0; block < PCE_BLOCKS; block++)
	{
		residual_weights(equation, block + 1, weights);
		error += sum_of_squares(pce_moments_block(moments, block), weights, moments->size);
	}
	return pce_clamp(
		1 - error / fmax(PCE_CELL(moments->total, moments->size, equation->y, equation->y), 1e-9),
		0, 1);
}

/* The slope of the straight line nearest to a part, over the rows seen. */
static double
overall_slope(const PceMoments *moments, const Part *part, int replicate)
{
	const double *sums = moments->total;
	const double *slopes = part->slopes[replicate];
	double covariances[PCE_MAX_KNOTS + 1] = {0};
	double sum = 0;

	for (int k = 0; k < part->ncolumns; k++)
	{
		covariances[k] = PCE_CELL(sums, moments->size, part->linear, part->columns[k]) -
						 sums[part->linear] * sums[part->columns[k]] / sums[0];
		sum += (slopes[k] - (k > 0 ? slopes[k - 1] : 0)) * covariances[k];
	}
	return covariances[0] > 0 ? sum / covariances[0] : 0;
}

/* Stores a part in its term, in the KPIs' own units. */
void
pce_store_term(const Equation *equation, const Part *part)
{
	const PceDesign *design = equation->design;
	const PceInput *parent = &design->inputs[part->input];
	double unit = design->inputs[design->ninputs - 1].sd / parent->sd;
	PceTerm *term = part->term;
	double weights[PCE_REPLICATES];
	bool flat = true;

	for (int k = 0; k < part->ncolumns; k++)
		flat &= part->slopes[0][k] == 0;
	if (flat)
	{
		term->method = PCE_METHOD_NONE;
		return;
	}
	term->nknots = part->ncolumns - 1;
	for (int k = 0; k < term->nknots; k++)
		term->knots[k] =
			parent->mean + parent->sd * design->features[part->columns[k + 1]].first.knot;
	term->slopes =
		pce_alloc(equation->env, (size_t) PCE_REPLICATES * part->ncolumns, sizeof(double));
	for (int replicate = 0; replicate < PCE_REPLICATES; replicate++)
	{
		for (int k = 0; k < part->ncolumns; k++)
			term->slopes[replicate * part->ncolumns + k] = part->slopes[replicate][k] * unit;
		weights[replicate] = overall_slope(equation->moments, part, replicate) * unit;
	}
	term->weight = weights[0];
	term->std_error = pce_jackknife(weights, PCE_BLOCKS).std_error;
}

/*
 * Sets the intercept, and decides whether the residual adds to the fitted value or multiplies it,
 * as in a queue: whichever makes the residuals likelier.
 */
void
pce_describe_residual(PceEnv *env, PceSem *sem, const PceDataFrame *frame, int at)
{
	PceSemNode *node = &sem->nodes[at];
	int count = frame->nrows < PCE_EQUATION_ROWS ? frame->nrows : PCE_EQUATION_ROWS;
	double *fitted = pce_scratch(env, count, sizeof(double));
	double *residuals = pce_scratch(env, count, sizeof(double));
	double *weights = pce_scratch(env, count, sizeof(double));

	for (int i = 0; i < count; i++)
	{
		int row = pce_spread_row(i, count, frame->nrows);

		for (int k = 0; k < node->nterms; k++)
		{
			const PceTerm *term = &node->terms[k];
			double value = frame->columns[term->parent][row];

			if (term->slopes && !isnan(value))
				fitted[i] += pce_term_change(term, 0, sem->nodes[term->parent].mean, value);
		}
		residuals[i] = frame->columns[at][row] - fitted[i];
		weights[i] = frame->exposure ? frame->exposure[row] : 1;
	}

	PceSummary plain = pce_summarize(residuals, weights, count);

	node->intercept = plain.count > 0 ? plain.mean : node->mean;
	if (node->low < 0)
		return;

	double least =
		fmax(pce_quantile(env, frame->columns[at], frame->nrows, 0.25), node->mean / 100);

	for (int i = 0; i < count; i++)
	{
		double scale = fmax(node->intercept + fitted[i], least);

		residuals[i] = (residuals[i] - node->intercept) / scale;
		fitted[i] = isnan(residuals[i]) ? NAN : log(scale);
	}

	double scaled_sd = pce_summarize(residuals, weights, count).sd *
					   exp(pce_summarize(fitted, weights, count).mean);

	if (scaled_sd < 0.9 * plain.sd)
		node->floor = least;
}
