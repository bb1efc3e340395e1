/*
 * The catalogue of recorded KPIs.
 */
#include "slice/kpi.h"

#include <string.h>

const PceKpiInfo pce_kpis[PCE_NUM_KPIS] = {
#define PCE_KPI(symbol, name, unit, tier, meaning) {name, unit, PCE_TIER_##tier, meaning},
#include "slice/kpis.def"
#undef PCE_KPI
};

int
pce_kpi_find(const char *name)
{
	for (int kpi = 0; kpi < PCE_NUM_KPIS; kpi++)
		if (strcmp(pce_kpis[kpi].name, name) == 0)
			return kpi;
	return -1;
}
