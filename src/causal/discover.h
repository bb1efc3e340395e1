/*
 * Learns a causal graph by searching orders of the KPIs for the best Gaussian BIC score.
 */
#ifndef PCE_CAUSAL_DISCOVER_H
#define PCE_CAUSAL_DISCOVER_H

#include "causal/frame.h"

typedef enum PceLinkState
{
	PCE_LINK_OPEN,	   /* the data decide */
	PCE_LINK_DOUBTFUL, /* they do, but it takes far more evidence */
	PCE_LINK_FORBIDDEN,
	PCE_LINK_REQUIRED,
	PCE_LINK_FOUND /* set by the search */
} PceLinkState;

typedef struct PceSearch
{
	int target;		  /* edges that the data cannot orient point towards it; or -1 */
	const int *tiers; /* the order never mixes tiers */
	uint8_t *links;	  /* a PceLinkState for each pair, at [effect * ncolumns + cause] */

	/* The columns, causes first.  On entry it must respect the tiers and the required links. */
	int *order;

	/* Set for each column: the part of its rows that count as independent, given its parents. */
	double *independence;
} PceSearch;

extern void pce_discover(PceEnv *env, const PceDataFrame *frame, PceSearch *search);

#endif
