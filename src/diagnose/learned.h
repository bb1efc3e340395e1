/*
 * What the fitted model and the signatures add to the accounting.
 */
#ifndef PCE_DIAGNOSE_LEARNED_H
#define PCE_DIAGNOSE_LEARNED_H

#include "diagnose/attribution.h"
#include "model/model.h"

/* For a target that no state measures: shares from undoing each cause that is present, in the
 * model. */
extern void pce_shares_from_model(PceStudy *study, PceAttribution *attribution);

/* The KPI behind most of the target's shift, in words; NULL if its parents explain little. */
extern char *pce_main_parent(PceStudy *study, const PceContrast *contrast, PceKpi target);

/* Weighs in a trained model where it has seen the causes that share the blame. */
extern void pce_reweigh_shares(PceStudy *study, PceAttribution *attribution);

/*
 * Gives the unexplained share to the known faults that the incident resembles, and any share to a
 * user's label.  Returns the findings for causes outside the catalogue.
 */
extern List *pce_apply_signatures(PceStudy *study, PceAttribution *attribution);

/* Replaces a finding's counterfactual with a trained model's, where that has evidence for it. */
extern void pce_refine_counterfactual(PceStudy *study, const PceAttribution *attribution,
									  PceFinding *finding);

#endif
