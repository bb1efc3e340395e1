/*
 * The catalogue of recorded KPIs, from kpis.def.  Needs no server.
 */
#ifndef PCE_SLICE_KPI_H
#define PCE_SLICE_KPI_H

typedef enum PceKpi
{
#define PCE_KPI(symbol, name, unit, tier, meaning) PCE_KPI_##symbol,
#include "slice/kpis.def"
#undef PCE_KPI
	PCE_NUM_KPIS
} PceKpi;

/* In causal order. */
typedef enum PceKpiTier
{
	PCE_TIER_LIMIT,	   /* set by an operator */
	PCE_TIER_DEMAND,   /* workload and neighbours */
	PCE_TIER_WORK,	   /* what the server does about it */
	PCE_TIER_RESOURCE, /* how the machine copes */
	PCE_TIER_WAIT,
	PCE_TIER_OUTCOME
} PceKpiTier;

typedef struct PceKpiInfo
{
	const char *name;
	const char *unit;
	PceKpiTier tier;
	const char *meaning;
} PceKpiInfo;

extern const PceKpiInfo pce_kpis[PCE_NUM_KPIS];

/* The KPI of that name, or -1. */
extern int pce_kpi_find(const char *name);

#endif
