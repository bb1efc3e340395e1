/*
 * The model's answers about our own history, in terms of PceKpi.
 */
#include "model/model.h"

#include <math.h>

#include "causal/doses.h"
#include "model/study.h"

/* Training is evidence for a shift of up to this many times the range that it saw. */
#define MOST_STRETCH 4

PceStudy *
pce_study_history(const char *model, PceKpi target, const PceWindow *baseline,
				  const PceWindow *incident)
{
	PceStudyRequest request = {.model = model,
							   .target = pce_kpis[target].name,
							   .node = incident->node,
							   .window = incident,
							   .baseline = baseline};
	PceStudy *study = pce_study_begin(&request);

	if (!pce_study_compare(study))
		return NULL;
	pce_study_equations(study);
	return study;
}

const char *
pce_study_model(const PceStudy *study)
{
	if (study->model == NULL || study->model->sem == NULL)
		return NULL;
	return psprintf("%s@%d", study->model->name, study->model->version);
}

/* A model from an older perfce may lack a KPI: then -1. */
static int
node_of(const PceStudy *study, PceKpi kpi)
{
	return pce_sem_find(study->fitted.sem, pce_kpis[kpi].name);
}

static bool
has_evidence(const PceStudy *study, int at)
{
	const PceCase *fitted = &study->fitted;
	const PceSemNode *node = &fitted->sem->nodes[at];
	const PceKpiShift *shift = &fitted->shifts[at];
	bool *reached = palloc0(sizeof(bool) * fitted->sem->nnodes);

	reached[at] = true;
	pce_sem_descend(fitted->sem, true, reached);
	return reached[fitted->target] && shift->moved &&
		   fabs(shift->after - shift->before) <= MOST_STRETCH * (node->high - node->low);
}

static bool
was_experimented(const PceSem *sem, int node)
{
	for (int at = 0; at < sem->nnodes; at++)
		if (pce_dose_moves(&sem->nodes[at], node))
			return true;
	return false;
}

PceCounterfactual
pce_study_reset(PceStudy *study, const PceKpi *kpis, int nkpis)
{
	const PceCase *fitted = &study->fitted;
	int *nodes = palloc(sizeof(int) * (nkpis + 1));
	int nnodes = 0;
	PceCounterfactual result = {0};

	for (int i = 0; i < nkpis; i++)
	{
		int node = node_of(study, kpis[i]);

		if (node < 0)
			continue;
		nodes[nnodes++] = node;
		if (pce_study_model(study) && has_evidence(study, node))
		{
			result.evidence = true;
			result.experimented |= was_experimented(fitted->sem, node);
		}
	}

	PcePrediction prediction = pce_reset_nodes(study->env, fitted, nodes, nnodes, false);
	double factor = pce_unit_factor(fitted->sem, fitted->incident, fitted->target);

	result.observed = prediction.observed * factor;
	result.baseline = pce_sem_level(fitted->sem, fitted->baseline, fitted->target) *
					  pce_unit_factor(fitted->sem, fitted->baseline, fitted->target);
	result.predicted = prediction.predicted * factor;
	result.low = prediction.low * factor;
	result.high = prediction.high * factor;
	result.extrapolated = prediction.extrapolated;
	return result;
}

static int
by_share(const void *a, const void *b)
{
	const PceContribution *left = a;
	const PceContribution *right = b;

	if (left->share != right->share)
		return left->share > right->share ? -1 : 1;
	return (int) left->parent - (int) right->parent;
}

int
pce_study_parents(PceStudy *study, PceKpi kpi, PceContribution **parents, double *unexplained)
{
	const PceSem *sem = study->fitted.sem;
	int at = node_of(study, kpi);
	int nterms = at >= 0 ? sem->nodes[at].nterms : 0;
	double *shares = palloc(sizeof(double) * (nterms + 1));
	int count = 0;

	*parents = palloc(sizeof(PceContribution) * (nterms + 1));
	*unexplained = at >= 0 ? pce_explain_shift(&study->fitted, at, shares) : 1;
	for (int i = 0; i < nterms; i++)
	{
		int parent = pce_kpi_find(sem->nodes[sem->nodes[at].terms[i].parent].name);

		if (parent >= 0 && shares[i] > 0)
			(*parents)[count++] = (PceContribution){parent, shares[i]};
		else
			*unexplained += shares[i];
	}
	qsort(*parents, count, sizeof(PceContribution), by_share);
	return count;
}

char *
pce_study_path(PceStudy *study, PceKpi kpi)
{
	int node = node_of(study, kpi);

	return node >= 0 ? pce_study_node_path(study, node) : NULL;
}

int
pce_study_match(PceStudy *study, PceKnownCause **causes, double *fit)
{
	PceMatches found = pce_study_matches(study);

	*causes = palloc(sizeof(PceKnownCause) * PCE_MAX_MATCHES);
	for (int i = 0; i < found.count; i++)
		(*causes)[i] = (PceKnownCause){found.matches[i].cause, found.matches[i].weight,
									   found.matches[i].labelled};
	*fit = found.fit;
	return found.count;
}
