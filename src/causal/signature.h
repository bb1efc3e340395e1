/*
 * Recognises known causes by the pattern of shifts that they leave.
 */
#ifndef PCE_CAUSAL_SIGNATURE_H
#define PCE_CAUSAL_SIGNATURE_H

#include "causal/shift.h"

#define PCE_MAX_SIGNATURES 500 /* matched at once */
#define PCE_MAX_MATCHES 3

typedef struct PceSignature
{
	const char *cause;
	bool labelled; /* by a user; otherwise left by an experiment */
	int nkpis;
	const char **kpis; /* in strcmp() order */
	double *shifts;	   /* robust ones */
	double *levels;	   /* during the incident; may be NULL */
} PceSignature;

typedef struct PceMatch
{
	const char *cause;
	bool labelled;
	double weight;
} PceMatch;

typedef struct PceMatches
{
	int count;						   /* 0 if the fit is poor */
	PceMatch matches[PCE_MAX_MATCHES]; /* heaviest first; the weights sum to 1 */
	double fit; /* the part of the incident's signature that they reproduce */
} PceMatches;

/* The signature of the shifts of some KPIs; those without data are left out. */
extern PceSignature pce_signature(PceEnv *env, const char **kpis, const PceKpiShift *shifts,
								  int nkpis);

/* Whether enough moved for a signature to be told from noise. */
extern bool pce_signature_is_clear(const PceSignature *signature);

/* Uses the first PCE_MAX_SIGNATURES known signatures that share most of their KPIs with it. */
extern PceMatches pce_match_signature(PceEnv *env, const PceSignature *incident,
									  const PceSignature *known, int nknown);

#endif
