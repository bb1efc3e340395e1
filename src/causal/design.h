/*
 * Features of some KPIs, and their cross products in consecutive blocks of time.
 *
 * The rows are read once.  Every fit, cross-fit, jackknife and bootstrap then works on sums of
 * blocks, which also is what lets their errors allow for autocorrelation.  All is scratch memory.
 */
#ifndef PCE_CAUSAL_DESIGN_H
#define PCE_CAUSAL_DESIGN_H

#include "causal/frame.h"
#include "causal/scores.h"

/* A KPI, standardised. */
typedef struct PceInput
{
	const double *values;
	double log_offset; /* if positive, the logarithm of value + log_offset is taken first */
	PceScores *scores; /* else, unless NULL, its normal score */
	double mean;
	double sd;
	bool essential; /* a row without it is never used */
} PceInput;

/* An input, or with a finite knot its excess over that; input -1 stands for the number 1. */
typedef struct PceFactor
{
	int input;
	double knot;
} PceFactor;

typedef struct PceFeature
{
	PceFactor first;
	PceFactor second; /* multiplies the first */
} PceFeature;

/* Feature 0 is the constant. */
typedef struct PceDesign
{
	PceEnv *env;
	int nrows;
	const double *weights; /* or NULL */
	int ninputs;
	PceInput *inputs;
	int nfeatures;
	int capacity;
	PceFeature *features;
} PceDesign;

typedef struct PceMoments
{
	int size; /* of each matrix */
	int nblocks;
	int nrows; /* that were used; the weights are scaled to sum to it */
	double *blocks;
	double *total;
} PceMoments;

extern PceDesign *pce_design(PceEnv *env, int nrows, const double *weights, int most_inputs);

/* Each of these returns the number of what it adds. */
extern int pce_design_input(PceDesign *design, const double *values, bool essential);
extern int pce_design_linear(PceDesign *design, int input);

/* Adds up to this many hinges of an input, in rising order, and returns how many. */
extern int pce_design_hinges(PceDesign *design, int input, int most);

/* Adds the interactions of inputs first to end - 1, unless there would be too many. */
extern void pce_design_products(PceDesign *design, int first, int end);

/* Takes the logarithm of an input that is never negative and has a long tail. */
extern void pce_design_tame(PceDesign *design, int input);

/* Replaces an input by its normal scores if it is mildly skewed, and says whether it did. */
extern bool pce_design_straighten(PceDesign *design, int input);

/* An input's standardised value in a row; NaN if it is missing. */
extern double pce_design_value(const PceDesign *design, int input, int row);

/*
 * Uses an even sample of at most most_rows.  Rows with any input missing are left out, unless
 * "impute" is set or they are the majority: then its mean stands in.
 */
extern PceMoments *pce_design_moments(PceDesign *design, int nblocks, int most_rows, bool impute);

/* Empty moments. */
extern PceMoments *pce_moments(PceEnv *env, int size, int nblocks);
extern double *pce_moments_block(const PceMoments *moments, int block);

/* Sets the total from the blocks. */
extern void pce_moments_add_up(PceMoments *moments);

/* Replicate 0 is the total; replicate b + 1 is the total without block b. */
extern void pce_moments_replicate(const PceMoments *moments, int replicate, double *matrix);

#endif
