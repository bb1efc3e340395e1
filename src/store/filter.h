/*
 * The "filter" argument: a jsonb object of sample columns, each with a value or an array of values.
 */
#ifndef PCE_STORE_FILTER_H
#define PCE_STORE_FILTER_H

#include "postgres.h"

#include "fmgr.h"

#include "slice/slice.h"

typedef struct PceFilter PceFilter;

/* NULL if the argument is null or empty; a NULL filter matches everything. */
extern PceFilter *pce_arg_filter(FunctionCallInfo fcinfo, int argno);

extern bool pce_filter_sample(const PceFilter *filter, const PceSample *sample);

/* Tests the columns that statements have too, and ignores the rest. */
extern bool pce_filter_statement(const PceFilter *filter, const PceStatement *statement);

/* The first filtered column that statements lack, or NULL. */
extern const char *pce_filter_sample_only_column(const PceFilter *filter);

#endif
