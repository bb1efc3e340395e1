/*
 * What the target would be without one cause, from the accounting alone.
 */
#ifndef PCE_DIAGNOSE_COUNTERFACTUAL_H
#define PCE_DIAGNOSE_COUNTERFACTUAL_H

#include "diagnose/attribution.h"

/* Sets the finding's counterfactual, its range and its basis. */
extern void pce_estimate_counterfactual(const PceContrast *contrast,
										const PceAttribution *attribution, PceKpi target,
										PceFinding *finding);

#endif
