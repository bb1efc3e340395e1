/*
 * The response of every KPI to a fault's intensity.
 *
 * Doses are assigned, not observed, so their total effects need no graph: each is the difference
 * between the rows under that dose and the calm rows around them.  Predicting from these is far
 * steadier than passing a dose down a chain of equations fitted on a few minutes.
 */
#ifndef PCE_CAUSAL_DOSES_H
#define PCE_CAUSAL_DOSES_H

#include "causal/sem.h"

#define PCE_MAX_DOSES 101

/* Fills in each fault's doses and edges, and each node's calm level, from an aligned frame. */
extern void pce_fit_doses(PceEnv *env, PceSem *sem, const PceDataFrame *frame);

/* A fault's effect on a node at any intensity, and its standard error. */
extern double pce_dose_effect(const PceSemNode *fault, int node, double intensity, double *error);

/* The intensity at which a fault that has doses changes a node by so much. */
extern double pce_dose_giving(const PceSemNode *fault, int node, double effect);

/* The line through the origin and the doses of a fault that has some. */
extern PceEstimate pce_dose_slope(const PceSemNode *fault, int node);

/* Whether a fault clearly moved a node at some dose. */
extern bool pce_dose_moves(const PceSemNode *fault, int node);

#endif
