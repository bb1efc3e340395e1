/*
 * Matches by non-negative least squares.  Each cause's examples span a cone; the nearest cone names
 * the incident, and another joins it only if that explains much of what is left.
 */
#include "causal/signature.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "causal/linear.h"

#define CLEAR_SHIFT 1.0 /* about two noise widths, once compressed */
#define POOR_FIT 0.45
#define LEAST_STRENGTH 0.25 /* of the examples' own; fainter is a coincidence */

/* A further cause must explain this much of the whole, and of what was left. */
#define LEAST_GAIN 0.15
#define LEAST_PART_OF_REST 0.5

/* The variance of a KPI's shift among examples of one cause, until they show otherwise. */
#define USUAL_VARIANCE 0.25

typedef struct Matcher
{
	PceEnv *env;
	int nkpis;
	int count;
	const PceSignature **examples;
	int *causes;	 /* each example's first of the same cause */
	double *vectors; /* one for each example, then the incident's */
	double *products;
	PceRegression *fit;
	int *columns;
	int *signs;
} Matcher;

typedef struct NamedShift
{
	const char *kpi;
	double shift;
} NamedShift;

static int
by_name(const void *a, const void *b)
{
	return strcmp(((const NamedShift *) a)->kpi, ((const NamedShift *) b)->kpi);
}

PceSignature
pce_signature(PceEnv *env, const char **kpis, const PceKpiShift *shifts, int nkpis)
{
	PceBlock *mark = env->scratch;
	NamedShift *named = pce_scratch(env, nkpis, sizeof(NamedShift));
	PceSignature signature = {.kpis = pce_alloc(env, nkpis, sizeof(char *)),
							  .shifts = pce_alloc(env, nkpis, sizeof(double))};

	for (int i = 0; i < nkpis; i++)
		if (!isnan(shifts[i].robust))
			named[signature.nkpis++] = (NamedShift){kpis[i], shifts[i].robust};
	qsort(named, signature.nkpis, sizeof(NamedShift), by_name);
	for (int i = 0; i < signature.nkpis; i++)
	{
		signature.kpis[i] = named[i].kpi;
		signature.shifts[i] = named[i].shift;
	}
	pce_rewind(env, mark);
	return signature;
}

bool
pce_signature_is_clear(const PceSignature *signature)
{
	for (int i = 0; i < signature->nkpis; i++)
		if (fabs(signature->shifts[i]) >= CLEAR_SHIFT)
			return true;
	return false;
}

/* Lays an example out on the incident's KPIs; returns whether they have most of them in common. */
static bool
project(const PceSignature *incident, const PceSignature *example, double *vector)
{
	int shared = 0;

	for (int i = 0, k = 0; i < incident->nkpis; i++)
	{
		while (k < example->nkpis && strcmp(example->kpis[k], incident->kpis[i]) < 0)
			k++;

		bool found = k < example->nkpis && strcmp(example->kpis[k], incident->kpis[i]) == 0;

		vector[i] = found ? example->shifts[k] : 0;
		shared += found;
	}
	return 2 * shared > example->nkpis;
}

/* Discounts the KPIs on which examples of the same cause disagree. */
static void
weigh_kpis(Matcher *matcher)
{
	int nkpis = matcher->nkpis;
	double *sums = pce_scratch(matcher->env, matcher->count, sizeof(double));
	int *sizes = pce_scratch(matcher->env, matcher->count, sizeof(int));
	int freedom = 0;

	for (int i = 0; i < matcher->count; i++)
		freedom += sizes[matcher->causes[i]]++ > 0;
	for (int kpi = 0; kpi < nkpis; kpi++)
	{
		double squares = 0;

		memset(sums, 0, matcher->count * sizeof(double));
		for (int i = 0; i < matcher->count; i++)
			sums[matcher->causes[i]] += PCE_CELL(matcher->vectors, nkpis, i, kpi);
		for (int i = 0; i < matcher->count; i++)
			squares += pow(PCE_CELL(matcher->vectors, nkpis, i, kpi) -
							   sums[matcher->causes[i]] / sizes[matcher->causes[i]],
						   2);

		double weight = 1 / sqrt(1 + squares / (freedom + 2) / USUAL_VARIANCE);

		for (int i = 0; i <= matcher->count; i++)
			PCE_CELL(matcher->vectors, nkpis, i, kpi) *= weight;
		pce_tick(matcher->env);
	}
}

static void
multiply_vectors(Matcher *matcher)
{
	int size = matcher->count + 1;

	matcher->products = pce_scratch(matcher->env, (size_t) size * size, sizeof(double));
	for (int i = 0; i < size; i++)
	{
		for (int j = 0; j <= i; j++)
		{
			double sum = 0;

			for (int kpi = 0; kpi < matcher->nkpis; kpi++)
				sum += PCE_CELL(matcher->vectors, matcher->nkpis, i, kpi) *
					   PCE_CELL(matcher->vectors, matcher->nkpis, j, kpi);
			PCE_CELL(matcher->products, size, i, j) = PCE_CELL(matcher->products, size, j, i) = sum;
		}
		pce_tick(matcher->env);
	}
}

/* Fits the incident with the examples of some causes; returns the part that they reproduce. */
static double
fit_causes(Matcher *matcher, const int *causes, int ncauses)
{
	int count = 0;

	for (int i = 0; i < matcher->count; i++)
		for (int k = 0; k < ncauses; k++)
			if (matcher->causes[i] == causes[k])
			{
				matcher->signs[count] = 1;
				matcher->columns[count++] = i;
			}
	matcher->columns[count] = matcher->count;
	pce_regression_load(matcher->fit, matcher->products, matcher->count + 1, matcher->columns,
						count + 1);
	pce_regression_signed(matcher->env, matcher->fit, matcher->signs);
	return 1 - pce_regression_error(matcher->fit, count) / matcher->fit->spread[count];
}

/* Chooses causes one at a time, and returns their number. */
static int
choose_causes(Matcher *matcher, int *chosen)
{
	double fit = 0;
	int count = 0;

	while (count < PCE_MAX_MATCHES)
	{
		double best_fit = count > 0 ? fit + fmax(LEAST_GAIN, LEAST_PART_OF_REST * (1 - fit)) : 0;
		int best = -1;

		for (int cause = 0; cause < matcher->count; cause++)
		{
			bool available = matcher->causes[cause] == cause;

			for (int k = 0; k < count; k++)
				available &= chosen[k] != cause;
			if (!available)
				continue;
			chosen[count] = cause;

			double with_it = fit_causes(matcher, chosen, count + 1);

			if (with_it > best_fit)
			{
				best_fit = with_it;
				best = cause;
			}
		}
		if (best < 0)
			break;
		chosen[count++] = best;
		fit = best_fit;
	}
	return count;
}

static int
by_weight(const void *a, const void *b)
{
	const PceMatch *left = a;
	const PceMatch *right = b;

	if (left->weight != right->weight)
		return left->weight > right->weight ? -1 : 1;
	return strcmp(left->cause, right->cause);
}

static PceMatches
best_matches(Matcher *matcher)
{
	int chosen[PCE_MAX_MATCHES];
	int count = choose_causes(matcher, chosen);
	PceMatches result = {.fit = fmax(fit_causes(matcher, chosen, count), 0)};
	int incident = matcher->fit->size - 1;
	double strength = 0;
	double total = 0;

	for (int i = 0; i < incident; i++)
	{
		int example = matcher->columns[i];
		double slope = pce_regression_slope(matcher->fit, i, incident);
		double explained =
			slope *
			fmax(PCE_CELL(matcher->products, matcher->count + 1, example, matcher->count), 0);

		for (int k = 0; k < count; k++)
			if (chosen[k] == matcher->causes[example])
			{
				result.matches[k].cause = matcher->examples[example]->cause;
				result.matches[k].labelled |= slope > 0 && matcher->examples[example]->labelled;
				result.matches[k].weight += explained;
			}
		strength += slope;
		total += explained;
	}
	if (result.fit < POOR_FIT || strength < LEAST_STRENGTH)
		return result;
	qsort(result.matches, count, sizeof(PceMatch), by_weight);
	for (; result.count < count && result.matches[result.count].weight > 0; result.count++)
		result.matches[result.count].weight /= total;
	return result;
}

PceMatches
pce_match_signature(PceEnv *env, const PceSignature *incident, const PceSignature *known,
					int nknown)
{
	PceBlock *mark = env->scratch;
	int most = nknown < PCE_MAX_SIGNATURES ? nknown : PCE_MAX_SIGNATURES;
	int nkpis = incident->nkpis;
	PceMatches result = {0};
	Matcher matcher = {
		.env = env,
		.nkpis = nkpis,
		.examples = pce_scratch(env, most, sizeof(PceSignature *)),
		.causes = pce_scratch(env, most, sizeof(int)),
		.vectors = pce_scratch(env, (size_t) (most + 1) * nkpis, sizeof(double)),
		.fit = pce_regression(env, most + 1),
		.columns = pce_scratch(env, most + 1, sizeof(int)),
		.signs = pce_scratch(env, most, sizeof(int)),
	};

	for (int i = 0; i < nknown && matcher.count < most; i++)
	{
		int first = 0;

		pce_tick(env);
		if (!project(incident, &known[i], &PCE_CELL(matcher.vectors, nkpis, matcher.count, 0)))
			continue;
		matcher.examples[matcher.count] = &known[i];
		while (strcmp(matcher.examples[first]->cause, known[i].cause) != 0)
			first++;
		matcher.causes[matcher.count++] = first;
	}
	if (matcher.count > 0 && pce_signature_is_clear(incident))
	{
		memcpy(&PCE_CELL(matcher.vectors, nkpis, matcher.count, 0), incident->shifts,
			   nkpis * sizeof(double));
		weigh_kpis(&matcher);
		multiply_vectors(&matcher);
		result = best_matches(&matcher);
	}
	pce_rewind(env, mark);
	return result;
}
