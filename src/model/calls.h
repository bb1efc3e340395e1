/*
 * Arguments that the model's SQL functions have in common.
 */
#ifndef PCE_MODEL_CALLS_H
#define PCE_MODEL_CALLS_H

#include "postgres.h"

#include "fmgr.h"

#include "model/study.h"
#include "store/rows.h"

/* Where a function has each argument; -1 if it has none.  "until" follows "since". */
typedef struct PceArgumentPlaces
{
	int since;
	int baseline;
	int target;
	int model;
	int source;
	int node;
} PceArgumentPlaces;

/* With our own history, a window without "since" lasts default_seconds. */
extern PceStudyRequest pce_read_request(FunctionCallInfo fcinfo, PceArgumentPlaces places,
										int default_seconds);

/* A text argument that may not be null. */
extern char *pce_required_text(FunctionCallInfo fcinfo, int argno, const char *name);

/* A text[] argument as a list of strings. */
extern List *pce_name_list(FunctionCallInfo fcinfo, int argno, const char *name);

#endif
