/*
 * A structural equation model: a graph of KPIs, each the sum of a piecewise linear function of each
 * parent, and a residual.
 *
 * Whatever was fitted is kept PCE_REPLICATES times: fitted on all rows, then without each block of
 * time in turn.  Running a question through every replicate gives its jackknife interval.
 */
#ifndef PCE_CAUSAL_SEM_H
#define PCE_CAUSAL_SEM_H

#include "causal/estimate.h"

#define PCE_BLOCKS 16
#define PCE_REPLICATES (PCE_BLOCKS + 1)
#define PCE_MAX_KNOTS 7
#define PCE_MAX_NODES 2500
#define PCE_MAX_PARENTS 256

typedef enum PceOrigin
{
	PCE_ORIGIN_LEARNED,
	PCE_ORIGIN_GIVEN,	/* by the user's graph, or an experiment's aim */
	PCE_ORIGIN_BUILTIN, /* plausible, and fitted only if the data bear it out */
	PCE_ORIGIN_IMPLIED, /* by a given path through unobserved nodes */
	PCE_NUM_ORIGINS
} PceOrigin;

typedef enum PceNodeRole
{
	PCE_ROLE_KPI,
	PCE_ROLE_INSTRUMENT, /* a KPI set by experiment */
	PCE_ROLE_FAULT,		 /* the intensity of a fault that has a record of experiments */
	PCE_ROLE_UNOBSERVED,
	PCE_ROLE_PERIOD, /* 1 during an incident: stands for its unknown cause, which orients edges */
	PCE_NUM_ROLES
} PceNodeRole;

extern const char *const pce_origin_names[PCE_NUM_ORIGINS];
extern const char *const pce_role_names[PCE_NUM_ROLES];

/* An edge, and its part in its effect's equation.  What is unknown is NaN. */
typedef struct PceTerm
{
	int parent;
	PceOrigin origin;
	PceMethod method;
	int sign; /* that the slopes must have, or 0; used in training only */
	int nknots;
	double knots[PCE_MAX_KNOTS];
	double *slopes; /* nknots + 1 for each replicate; NULL if the edge is not in the equation */
	double weight;	/* the slope of the nearest straight line */
	double std_error;
	double support; /* the part of bootstrap samples in which the edge earns its place */
} PceTerm;

/* What a fault did at one intensity. */
typedef struct PceDose
{
	double intensity;
	double *effects; /* on each node's mean */
	double *errors;
} PceDose;

typedef struct PceSemNode
{
	const char *name;
	PceNodeRole role;
	bool counter;  /* the source holds its running total */
	bool per_call; /* modelled in ms per statement, though recorded in sessions */
	bool pooled;   /* a mean over statements: its average weighs rows by their exposure */
	bool in_graph; /* a given graph names it */

	/* As seen in training; NaN if unobserved.  "calm" is the mean outside experiments. */
	double mean;
	double sd;
	double low;
	double high;
	double calm;

	double intercept; /* the equation's value with each parent at its mean */
	double floor;	  /* if positive, the residual scales with the fitted value, or at least this */
	double fit;		  /* R squared on blocks left out; NaN without an equation */
	int nterms;
	PceTerm *terms;

	int ndoses; /* of a fault, in rising order */
	PceDose *doses;
} PceSemNode;

typedef struct PceSem
{
	int nnodes;
	PceSemNode *nodes; /* parents come before their children */
	int target;		   /* or -1 */
} PceSem;

static inline bool
pce_node_is_measured(const PceSemNode *node)
{
	return node->role == PCE_ROLE_KPI || node->role == PCE_ROLE_INSTRUMENT;
}

/* The node of that name, or -1. */
extern int pce_sem_find(const PceSem *sem, const char *name);

/* The edge between two nodes, or NULL. */
extern PceTerm *pce_sem_term(const PceSem *sem, int cause, int effect);

/* A view of a frame whose columns are the model's nodes. */
extern PceDataFrame *pce_sem_align(PceEnv *env, const PceSem *sem, const PceDataFrame *frame);

/* A node's average in an aligned frame; NaN without data. */
extern double pce_sem_level(const PceSem *sem, const PceDataFrame *frame, int node);

/* The change in a fitted term as its parent goes from one value to another. */
extern double pce_term_change(const PceTerm *term, int replicate, double from, double to);

/* Gives a term one slope that is known exactly. */
extern void pce_term_fix(PceEnv *env, PceTerm *term, double slope);

/* Marks in "reached" the nodes downstream of those already marked, along fitted edges or all. */
extern void pce_sem_descend(const PceSem *sem, bool fitted_only, bool *reached);

/* And those upstream, along all edges. */
extern void pce_sem_ascend(const PceSem *sem, bool *reached);

/* The best fitted path from one node to another, else any, cause first; returns its length. */
extern int pce_sem_path(PceEnv *env, const PceSem *sem, const double *shifts, int cause, int effect,
						int *path);

/* How well the model accounts for its target, or without one for all its nodes, 0 to 1. */
extern double pce_sem_fit(PceEnv *env, const PceSem *sem);

#endif
