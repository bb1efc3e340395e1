/*
 * The three estimators of an effect, and the steps that they share with whole equations.
 */
#ifndef PCE_CAUSAL_ESTIMATE_H
#define PCE_CAUSAL_ESTIMATE_H

#include "causal/design.h"

/* Below this first-stage F an instrument is too weak to use (Staiger and Stock, 1997). */
#define PCE_STRONG_INSTRUMENT 10

#define PCE_MAX_CONTROLS 256
#define PCE_NORMAL_975 1.96

typedef enum PceMethod
{
	PCE_METHOD_NONE, /* the edge stands, but the data say nothing of it */
	PCE_METHOD_OLS,
	PCE_METHOD_DML,
	PCE_METHOD_IV,
	PCE_METHOD_IDENTITY,   /* true by definition */
	PCE_METHOD_EXPERIMENT, /* from a fault's doses */
	PCE_NUM_METHODS
} PceMethod;

extern const char *const pce_method_names[PCE_NUM_METHODS];

typedef struct PceQuestion
{
	int nrows;
	const double *weights; /* or NULL */
	const double *cause;
	const double *effect;
	int ncontrols;
	const double **controls;
	int ninstruments;
	const double **instruments;
	PceMethod method; /* OLS, DML or IV */
} PceQuestion;

/* What cannot be told is NaN. */
typedef struct PceEstimate
{
	double value;
	double std_error;
	double low; /* 95% interval */
	double high;
	double first_stage_f;
	int nrows;
} PceEstimate;

typedef enum PceEstimateStatus
{
	PCE_ESTIMATED,
	PCE_TOO_FEW_ROWS,
	PCE_CAUSE_IS_FIXED, /* constant, or determined by the controls */
	PCE_WEAK_INSTRUMENT
} PceEstimateStatus;

/* The change in the effect for one unit of the cause. */
extern PceEstimateStatus pce_estimate(PceEnv *env, const PceQuestion *question,
									  PceEstimate *estimate);

/* Summarises the value of replicate 0 and of the nblocks replicates that each leave a block out. */
extern PceEstimate pce_jackknife(const double *replicates, int nblocks);

/* Regresses a cause on exogenous columns and then instruments. */
typedef struct PceFirstStage
{
	int *columns; /* the exogenous ones (the constant first), the instruments, then the cause */
	int nexogenous;
	int ninstruments;
	int residual; /* a spare column */
} PceFirstStage;

/*
 * Makes the spare column of a matrix stand for the first stage's residual, and returns the F
 * statistic.  Regressing on that residual too absorbs a hidden confounder (a control function); for
 * a linear effect the result is exactly two-stage least squares.
 */
extern double pce_first_stage(PceEnv *env, const PceFirstStage *stage, double *matrix, int size,
							  int nrows);

/*
 * The moments of the constant and of what is left of the kept columns, once each is predicted from
 * the nuisance columns (the constant first) by a ridge regression fitted on other folds.
 */
extern PceMoments *pce_cross_fit(PceEnv *env, const PceMoments *moments, const int *kept, int nkept,
								 const int *nuisance, int nnuisance);

/* How many hinges each of so many inputs may have, within a total. */
extern int pce_hinge_allowance(int nrows, int ninputs, int total);

#endif
