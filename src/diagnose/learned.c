/*
 * The fitted model and the signatures.
 *
 * Accounting knows where time went, but splits a shared queue only in proportion to demand, and
 * takes the causes' effects to add up.  A trained model has seen how the queues bend.  It is heard
 * only on causes whose KPIs it saw move, and only if undoing them in the model brings the target
 * most of the way back: a model that cannot reproduce the incident cannot apportion it.
 */
#include "diagnose/learned.h"

#include "diagnose/evidence.h"
#include "diagnose/verdict.h"

#define SHARES_BLAME 0.05
#define RESTORES 0.6

/* A user's label overrules the accounting only when it fits this well. */
#define LABEL_FIT 0.8

static double
restored(const PceCounterfactual *result)
{
	return pce_ramp((result->observed - result->predicted) / (result->observed - result->baseline),
					0, 1);
}

static PceCounterfactual
undo(PceStudy *study, int cause)
{
	return pce_study_reset(study, pce_cause(cause)->kpis, pce_cause(cause)->nkpis);
}

void
pce_shares_from_model(PceStudy *study, PceAttribution *attribution)
{
	double total = 0;

	for (int cause = 0; pce_cause(cause) != NULL; cause++)
		if (attribution->present[cause])
		{
			PceCounterfactual result = undo(study, cause);

			attribution->share[cause] = restored(&result);
			total += attribution->share[cause];
		}
	for (int cause = 0; pce_cause(cause) != NULL && total > 1; cause++)
		attribution->share[cause] /= total;
}

char *
pce_main_parent(PceStudy *study, const PceContrast *contrast, PceKpi target)
{
	PceContribution *parents;
	double unexplained;

	if (pce_study_parents(study, target, &parents, &unexplained) == 0 ||
		parents[0].share < unexplained)
		return NULL;
	return psprintf("follows %s", pce_word_shift(contrast, parents[0].parent));
}

static bool
model_reproduces(PceStudy *study, const PceAttribution *attribution)
{
	bool wanted[PCE_NUM_KPIS] = {false};
	PceKpi kpis[PCE_NUM_KPIS];
	int nkpis = 0;
	PceCounterfactual result;

	if (pce_study_model(study) == NULL)
		return false;
	for (int cause = 0; pce_cause(cause) != NULL; cause++)
	{
		if (attribution->share[cause] < SHARES_BLAME)
			continue;
		if (!undo(study, cause).evidence)
			return false;
		for (int i = 0; i < pce_cause(cause)->nkpis; i++)
			wanted[pce_cause(cause)->kpis[i]] = true;
	}
	for (int kpi = 0; kpi < PCE_NUM_KPIS; kpi++)
		if (wanted[kpi])
			kpis[nkpis++] = kpi;
	if (nkpis == 0)
		return false;
	result = pce_study_reset(study, kpis, nkpis);
	return restored(&result) >= RESTORES;
}

void
pce_reweigh_shares(PceStudy *study, PceAttribution *attribution)
{
	double modelled[PCE_MAX_CAUSES] = {0};
	double modelled_total = 0;
	double total = 0;

	if (!model_reproduces(study, attribution))
		return;
	for (int cause = 0; pce_cause(cause) != NULL; cause++)
		if (attribution->share[cause] >= SHARES_BLAME)
		{
			PceCounterfactual result = undo(study, cause);

			/* Two witnesses, each with errors of its own: the geometric mean of what they say. */
			modelled[cause] =
				sqrt(attribution->share[cause] * fmax(restored(&result), SHARES_BLAME));
			modelled_total += modelled[cause];
			total += attribution->share[cause];
		}
	for (int cause = 0; pce_cause(cause) != NULL; cause++)
		if (modelled[cause] > 0)
			attribution->share[cause] = total * modelled[cause] / modelled_total;
}

List *
pce_apply_signatures(PceStudy *study, PceAttribution *attribution)
{
	PceKnownCause *known;
	double fit;
	int nknown = pce_study_match(study, &known, &fit);
	double labelled = 0;
	double unexplained = 1;
	List *findings = NIL;

	for (int i = 0; i < nknown && fit >= LABEL_FIT; i++)
		if (known[i].labelled)
			labelled += known[i].weight;
	for (int cause = 0; pce_cause(cause) != NULL; cause++)
	{
		unexplained -= attribution->share[cause];
		attribution->share[cause] *= 1 - labelled;
	}
	for (int i = 0; i < nknown; i++)
	{
		int cause = pce_cause_index(known[i].cause);
		double share = labelled > 0 && known[i].labelled
						   ? known[i].weight
						   : known[i].weight * fit * fmax(0, unexplained) * (1 - labelled);
		PceFinding *finding;

		if (cause >= 0)
		{
			attribution->share[cause] += share;
			continue;
		}
		finding = pce_new_finding(known[i].cause);
		finding->share = share;
		finding->chain = psprintf("the KPIs moved as they did in %s (fit %.2f)",
								  known[i].labelled ? "the incidents given this label"
													: "experiments with this fault",
								  fit);
		findings = lappend(findings, finding);
	}
	return findings;
}

void
pce_refine_counterfactual(PceStudy *study, const PceAttribution *attribution, PceFinding *finding)
{
	int cause = pce_cause_index(finding->cause);
	PceCounterfactual result;

	/* Without its only cause the target is at its baseline, which was measured. */
	if (cause < 0 || finding->share > 0.9 || !model_reproduces(study, attribution))
		return;
	result = undo(study, cause);

	/* The equations know nothing of calls won back, so they can only settle what is in doubt. */
	if (result.extrapolated ||
		!(result.predicted > finding->low && result.predicted < finding->high))
		return;
	finding->counterfactual = sqrt(finding->counterfactual * result.predicted);
	finding->basis =
		psprintf("time accounting and the equations of model %s, fitted %s", pce_study_model(study),
				 result.experimented ? "to experiments" : "to passive history");
}
