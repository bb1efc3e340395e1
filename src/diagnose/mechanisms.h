/*
 * The built-in causal graph behind the states: what can press on each, and what lies behind it.
 */
#ifndef PCE_DIAGNOSE_MECHANISMS_H
#define PCE_DIAGNOSE_MECHANISMS_H

#include "diagnose/contrast.h"

typedef double (*PceMeasure)(const PceContrast *contrast, PceNode node);

typedef struct PceLink
{
	PceNode to;
	PceMeasure fraction; /* of what is left at the node; NULL ends the list */
} PceLink;

/*
 * A node's excess goes first to the causes that press on it, in proportion.  What they do not
 * explain follows its links.  What is left then moved beyond what its parents explain: it belongs
 * to the cause that owns the node, or is unknown.
 */
typedef struct PceMechanism
{
	const char *name;
	const char *label;
	bool asleep; /* time here loads no shared resource, and so slows nothing else */

	/* How hard a query's change presses on the node; causes add their own, in the same unit. */
	double (*pressure)(const PceChange *change, PceNode node);
	PceMeasure needed; /* the pressure that would explain all that can be */
	PceMeasure reach;  /* the fraction that can be; NULL is 1 */

	/* For a queue of lock waiters: the fraction that is there because its heads were slowed in a
	 * state. */
	double (*behind)(const PceContrast *contrast, PceNode queue, PceNode state);
	PceLink links[3];
	PceMeasure owned; /* the fraction of the rest that its owner answers for; NULL is 1 */

	/* The KPIs that measure the node: diagnosing one of them starts here. */
	const PceKpi *kpis;
	int nkpis;
} PceMechanism;

#define PCE_KPIS(...)                                                                              \
	.kpis = (const PceKpi[]){__VA_ARGS__}, .nkpis = sizeof((PceKpi[]){__VA_ARGS__}) / sizeof(PceKpi)

extern const PceMechanism pce_mechanisms[PCE_NUM_NODES];

/* Whether a query's time in the node goes straight to the cause that claims the query. */
extern bool pce_is_own_work(PceNode node);

/* Bytes a second that the disks moved beyond the baseline. */
extern double pce_added_disk_bytes(const PceContrast *contrast);

#endif
