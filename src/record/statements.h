/*
 * The sampler's account of the statements in a slice.
 */
#ifndef PCE_RECORD_STATEMENTS_H
#define PCE_RECORD_STATEMENTS_H

#include "record/draft.h"

#include "datatype/timestamp.h"

/* Starts an empty account, in the current memory context. */
extern void pce_statements_begin(PceDraft *draft);

/* Each tick: empties the backends' common queue. */
extern void pce_statements_collect(void);

/* Sets the statements, the outliers, and the KPIs that statements and connections add up to. */
extern void pce_statements_finish(TimestampTz now);

/* Drops the time of running statements until now, which may be earlier than before. */
extern void pce_statements_skip_to(TimestampTz now);

/* Was this a client backend or its parallel worker, in this slice or the one before? */
extern bool pce_was_backend(int pid);

#endif
