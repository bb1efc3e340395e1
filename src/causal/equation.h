/*
 * Fits one node's equation, choosing an estimator for each edge from the graph.
 */
#ifndef PCE_CAUSAL_EQUATION_H
#define PCE_CAUSAL_EQUATION_H

#include "causal/sem.h"

#define PCE_MAX_INSTRUMENTS 4 /* used for one edge */

/* What the graph says of an edge. */
typedef struct PceEdgeContext
{
	bool confounded;  /* another parent shares a cause with this one */
	bool hidden;	  /* an unobserved node causes both ends */
	int ninstruments; /* experiments aimed at the parent, that reach the effect in no other way */
	int instruments[PCE_MAX_INSTRUMENTS];
} PceEdgeContext;

/*
 * Fits the node's terms from a frame aligned with the model; "contexts" has one for each.  A term
 * that the data do not bear out is left without slopes.
 */
extern void pce_fit_equation(PceEnv *env, PceSem *sem, const PceDataFrame *frame, int node,
							 const PceEdgeContext *contexts, double independence, uint64_t seed);

#endif
