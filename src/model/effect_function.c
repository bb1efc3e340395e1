/*
 * perfce_effect(): the effect of one KPI on another, by the estimator that the situation calls for.
 */
#include "postgres.h"

#include <math.h>

#include "utils/timestamp.h"

#include "causal/doses.h"
#include "causal/identify.h"
#include "model/calls.h"
#include "store/args.h"

#define DEFAULT_SECONDS SECS_PER_DAY

enum
{
	ARG_CAUSE,
	ARG_EFFECT,
	ARG_MODEL,
	ARG_SOURCE,
	ARG_CONTROLS,
	ARG_INSTRUMENTS,
	ARG_METHOD,
	ARG_SINCE,
	ARG_UNTIL,
	ARG_NODE
};

/* In PceMethod order, "auto" standing for none. */
static const char *const method_names[] = {"auto", "ols", "dml", "iv"};

typedef struct Inquiry
{
	const char *cause;
	const char *effect;
	List *controls; /* of names */
	List *instruments;
	PceMethod method;
} Inquiry;

/* An experiment that was not run in these rows has no column, and needs no adjusting for. */
static List *
names_of(const PceSem *sem, const PceDataFrame *frame, const int *nodes, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
	{
		const PceSemNode *node = &sem->nodes[nodes[i]];

		if (node->role == PCE_ROLE_KPI || pce_frame_find(frame, node->name) >= 0)
			names = lappend(names, (void *) node->name);
	}
	return names;
}

static bool
uses_instruments(const PceSem *sem, int cause)
{
	for (int at = cause + 1; at < sem->nnodes; at++)
		if (pce_sem_term(sem, cause, at) && pce_sem_term(sem, cause, at)->method == PCE_METHOD_IV)
			return true;
	return false;
}

/* Passive data cannot tell a mediator from a confounder that is joined to both ends. */
static void
report_mediators(const PceSem *sem, int cause, int effect)
{
	for (int at = cause + 1; at < effect && pce_sem_term(sem, cause, effect); at++)
	{
		const PceTerm *term = pce_sem_term(sem, cause, at);

		if (term && term->origin == PCE_ORIGIN_LEARNED && pce_sem_term(sem, at, effect))
			ereport(
				WARNING,
				errmsg("taking \"%s\" for a consequence of \"%s\", though it may be a common cause",
					   sem->nodes[at].name, sem->nodes[cause].name),
				errhint("If it is, pass it in \"controls\"."));
	}
}

/* Reads the controls and instruments off the graph; returns false if there is no path at all. */
static bool
consult_graph(PceStudy *study, const PceSem *sem, Inquiry *inquiry)
{
	int cause = pce_require_node(sem, inquiry->cause);
	int effect = pce_require_node(sem, inquiry->effect);
	PceLineage *lineage =
		pce_lineage(study->env, sem, pce_sem_align(study->env, sem, study->incident));
	int controls[PCE_MAX_CONTROLS];
	int ncontrols;
	PceEdgeContext context = pce_effect_context(lineage, cause, effect, controls, &ncontrols);
	bool *upstream = palloc0(sizeof(bool) * sem->nnodes);

	inquiry->controls = names_of(sem, study->incident, controls, ncontrols);
	if (inquiry->method == PCE_METHOD_IV ||
		(inquiry->method == PCE_METHOD_NONE && (context.hidden || uses_instruments(sem, cause))))
		inquiry->instruments =
			names_of(sem, study->incident, context.instruments, context.ninstruments);
	if (context.hidden && context.ninstruments == 0)
		ereport(
			WARNING, errmsg("an unobserved node causes both KPIs, so the estimate may be biased"),
			errhint("An experiment aimed at \"%s\" would serve as an instrument.", inquiry->cause));
	if (inquiry->instruments == NIL)
		report_mediators(sem, cause, effect);
	upstream[cause] = true;
	pce_sem_ascend(sem, upstream);
	return !upstream[effect];
}

static const double *
values_of(const PceDataFrame *frame, const char *name)
{
	int column = pce_frame_find(frame, name);

	if (column < 0)
		column = pce_frame_find(frame, psprintf(PCE_FAULT_PREFIX "%s", name));
	return frame->columns[column >= 0 ? column : pce_require_column(frame, name)];
}

static const double **
columns_of(const PceDataFrame *frame, List *names, const PceQuestion *question)
{
	const double **columns = palloc(sizeof(double *) * (list_length(names) + 1));

	for (int i = 0; i < list_length(names); i++)
	{
		columns[i] = values_of(frame, list_nth(names, i));
		if (columns[i] == question->cause || columns[i] == question->effect)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"\"%s\" is the cause or the effect, so it cannot be a control or an instrument",
					(char *) list_nth(names, i)));
	}
	return columns;
}

static PceEstimate
estimate_from_rows(PceStudy *study, Inquiry *inquiry)
{
	const PceDataFrame *frame = study->incident;

	if (inquiry->method == PCE_METHOD_NONE && inquiry->instruments != NIL)
		inquiry->method = PCE_METHOD_IV;
	else if (inquiry->method == PCE_METHOD_NONE)
		inquiry->method = inquiry->controls != NIL ? PCE_METHOD_DML : PCE_METHOD_OLS;
	if (inquiry->method == PCE_METHOD_IV && inquiry->instruments == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("method \"iv\" needs an instrument for \"%s\"", inquiry->cause),
				errhint("Pass \"instruments\", or train with experiments aimed at it."));

	PceQuestion question = {.nrows = frame->nrows,
							.weights = frame->exposure,
							.cause = values_of(frame, inquiry->cause),
							.effect = values_of(frame, inquiry->effect),
							.ncontrols = list_length(inquiry->controls),
							.ninstruments = list_length(inquiry->instruments),
							.method = inquiry->method};
	PceEstimate estimate;

	question.controls = columns_of(frame, inquiry->controls, &question);
	question.instruments = columns_of(frame, inquiry->instruments, &question);

	PceEstimateStatus status = pce_estimate(study->env, &question, &estimate);

	if (status == PCE_TOO_FEW_ROWS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("too few rows to estimate the effect: %d have all its KPIs", estimate.nrows),
				errhint("It takes a dozen more rows than controls."));
	if (status == PCE_CAUSE_IS_FIXED)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is constant, or collinear with the controls", inquiry->cause));
	if (status == PCE_WEAK_INSTRUMENT)
		ereport(WARNING,
				errmsg("the instruments are too weak: the first-stage F is %.2f, below %d",
					   estimate.first_stage_f, PCE_STRONG_INSTRUMENT),
				errhint("Run stronger or longer experiments aimed at \"%s\".", inquiry->cause));
	return estimate;
}

static PceEstimate
estimate_from_model(PceStudy *study, const PceSem *sem, Inquiry *inquiry)
{
	int cause = pce_require_node(sem, inquiry->cause);
	int effect = pce_require_node(sem, inquiry->effect);
	const PceSemNode *node = &sem->nodes[cause];
	PceEstimate estimate = {NAN, NAN, NAN, NAN, NAN, 0};

	if (node->ndoses > 0)
	{
		inquiry->method = PCE_METHOD_EXPERIMENT;
		return pce_dose_slope(node, effect);
	}
	if (node->sd > 0)
		return pce_total_effect(study->env, sem, cause, effect, &inquiry->method);
	ereport(WARNING,
			errmsg("cannot tell what \"%s\" does: it never varied in training", node->name));
	return estimate;
}

PG_FUNCTION_INFO_V1(perfce_effect);

Datum
perfce_effect(PG_FUNCTION_ARGS)
{
	const char *method = pce_arg_text(fcinfo, ARG_METHOD);
	Inquiry inquiry = {
		.cause = pce_required_text(fcinfo, ARG_CAUSE, "cause"),
		.effect = pce_required_text(fcinfo, ARG_EFFECT, "effect"),
		.controls = pce_name_list(fcinfo, ARG_CONTROLS, "controls"),
		.instruments = pce_name_list(fcinfo, ARG_INSTRUMENTS, "instruments"),
		.method = method ? pce_arg_choice("method", method, method_names, lengthof(method_names))
						 : PCE_METHOD_NONE,
	};
	PceStudyRequest request = pce_read_request(
		fcinfo, (PceArgumentPlaces){ARG_SINCE, -1, ARG_EFFECT, ARG_MODEL, ARG_SOURCE, ARG_NODE},
		DEFAULT_SECONDS);
	PceStudy *study = pce_study_begin(&request);
	const PceSem *sem = study->model ? study->model->sem : NULL;
	bool specified = !PG_ARGISNULL(ARG_CONTROLS) || inquiry.instruments != NIL;
	bool has_source = OidIsValid(request.source);
	PceEstimate estimate = {0, 0, 0, 0, NAN, 0};
	PceWindow day;

	if (strcmp(inquiry.cause, inquiry.effect) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the cause and the effect are the same KPI"));
	if (sem && !has_source && !specified && !request.window && inquiry.method == PCE_METHOD_NONE)
		estimate = estimate_from_model(study, sem, &inquiry);
	else
	{
		if (!has_source)
		{
			pce_arg_window(fcinfo, ARG_SINCE, ARG_NODE, DEFAULT_SECONDS, &day);
			study->request.window = &day;
		}
		pce_study_read_all(study);
		if (study->incident->nrows == 0)
			pce_study_refuse(study);

		/* Least squares without a model means the plain regression. */
		if (sem == NULL && !specified && inquiry.method != PCE_METHOD_OLS)
			sem = pce_fit_metrics(study->env, study->metrics,
								  pce_require_column(study->incident, inquiry.effect), has_source,
								  PCE_DEFAULT_SEED);
		if (sem == NULL || specified || consult_graph(study, sem, &inquiry))
			estimate = estimate_from_rows(study, &inquiry);
		else
			inquiry.method = PCE_METHOD_NONE;
	}
	if (inquiry.method == PCE_METHOD_NONE && estimate.value == 0)
		ereport(NOTICE, errmsg("the model has no fitted path from \"%s\" to \"%s\"", inquiry.cause,
							   inquiry.effect));

	StringInfo adjusted = makeStringInfo();

	for (int i = 0; i < list_length(inquiry.controls); i++)
		appendStringInfo(adjusted, "%s%s", i > 0 ? ", " : "",
						 (char *) list_nth(inquiry.controls, i));
	if (!specified && adjusted->len > 0)
		ereport(NOTICE, errmsg("adjusting for %s", adjusted->data));

	PceRows rows;

	pce_rows_begin(fcinfo, &rows);
	pce_row_begin(&rows);
	pce_row_float(&rows, estimate.value);
	pce_row_float(&rows, estimate.std_error);
	pce_row_float(&rows, estimate.low);
	pce_row_float(&rows, estimate.high);
	pce_row_text(&rows, pce_method_names[inquiry.method]);
	pce_row_float(&rows, estimate.first_stage_f);
	pce_row_end(&rows);
	return (Datum) 0;
}
