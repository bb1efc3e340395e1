/*
 * Normal scores: the rising map that gives a KPI a normal distribution.
 */
#ifndef PCE_CAUSAL_SCORES_H
#define PCE_CAUSAL_SCORES_H

#include "causal/frame.h"

#define PCE_MAX_SCORES 32

/* Points joined by straight lines. */
typedef struct PceScores
{
	int npoints;
	double values[PCE_MAX_SCORES];
	double scores[PCE_MAX_SCORES];
} PceScores;

/* In scratch memory; NULL if the values are too few or too coarse to have a shape. */
extern PceScores *pce_normal_scores(PceEnv *env, const double *values, int nrows);

/* NaN stays NaN. */
extern double pce_score_of(const PceScores *map, double value);

#endif
