/*
 * The latest history, in shared memory.  The sampler alone puts slices in.  Nobody takes a lock, so
 * it waits for no reader, and reading needs neither a database connection nor a transaction.
 */
#ifndef PCE_RECORD_RING_H
#define PCE_RECORD_RING_H

#include "postgres.h"

#include "datatype/timestamp.h"

#include "record/slice.h"

typedef void (*PceSliceVisitor)(const PceSlice *slice, void *arg);

/*
 * Copies a finished slice into the ring, in place of the oldest.  Only the sampler may call it.
 * Strings are compared by content, so their addresses need not be stable.  A slice that does not
 * start after the one before, as when the clock was set back, is dropped and counted as lost.
 */
extern void pce_ring_put(const PceSlice *slice);

/* Adds to samples_lost the samples that the sampler had no room for. */
extern void pce_ring_count_lost(int nsamples);

/*
 * Visits the ring's slices that start in [since, until), oldest first, with the given PCE_PART_*
 * filled.  The latest seconds of PCE_PART_KPIS cost some tens of microseconds.
 *
 * The slice and its arrays last until the visitor returns.  Its strings last as long as the memory
 * context that was current at the call, so a worker that polls must reset that context.
 */
extern void pce_ring_scan(TimestampTz since, TimestampTz until, int parts, PceSliceVisitor visit,
						  void *arg);

/* The start of the newest slice, or 0 if there is none yet.  One atomic read. */
extern TimestampTz pce_ring_latest(void);

#endif
