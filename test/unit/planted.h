/*
 * A host for the causal engine, and seeded data with planted answers.
 */
#ifndef PCE_PLANTED_H
#define PCE_PLANTED_H

#include "causal/train.h"

#define PLANTED_MOST 64 /* columns, and edges */

/* One data set at a time. */
typedef struct Planted
{
	PceEnv *env;
	gsl_rng *rng;
	PceDataFrame frame;
	PcePrior priors[PLANTED_MOST];
	int nedges;
	PceKnownEdge edges[PLANTED_MOST];
} Planted;

/* Starts afresh, freeing all that the last one allocated.  Rows are a second apart. */
extern Planted *planted(unsigned seed, int nrows);

extern double planted_normal(Planted *data);

/* Adds a column of noise with variance 1, each value correlated with the last. */
extern double *planted_noise(Planted *data, const char *name, double persistence);

extern void planted_edge(Planted *data, const char *cause, const char *effect);

/* The target may be NULL. */
extern PceSem *planted_train(Planted *data, const char *target);
extern PceTerm *planted_term(const PceSem *sem, const char *cause, const char *effect);

#endif
