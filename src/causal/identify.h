/*
 * Reads off the graph how an effect can be estimated.
 */
#ifndef PCE_CAUSAL_IDENTIFY_H
#define PCE_CAUSAL_IDENTIFY_H

#include "causal/equation.h"

typedef struct PceLineage PceLineage;

/* In scratch memory.  The frame, aligned with the model, shows what each instrument aims at. */
extern PceLineage *pce_lineage(PceEnv *env, const PceSem *sem, const PceDataFrame *frame);

/* For the edge from a parent into a node, given the node's other parents. */
extern PceEdgeContext pce_edge_context(const PceLineage *lineage, int cause, int effect);

/*
 * For the total effect of one node on another, along all paths.  Also lists the controls that block
 * every observed back door, for which there must be room for PCE_MAX_CONTROLS.
 */
extern PceEdgeContext pce_effect_context(const PceLineage *lineage, int cause, int effect,
										 int *controls, int *ncontrols);

#endif
