/*
 * A standby's own history.  It cannot write tables, so its writer appends the raw streams to files
 * in the data directory; after promotion it moves them into the tables.
 */
#ifndef PCE_STORE_SPOOL_H
#define PCE_STORE_SPOOL_H

#include "record/ring_replay.h"

/* As in PceFrameSource, for this server's node. */
extern void pce_spool_load(PceStream stream, TimestampTz since, TimestampTz until,
						   PceFrames *frames);
extern void pce_spool_widen(PceStream stream, TimestampTz since, TimestampTz until,
							PceExtent *extent);

extern int64 pce_spool_bytes(void);

/* The rest is for the writer alone. */
extern void pce_spool_append(PceStream stream, const PceFrames *frames);

/* Removes files that end before a time, then the oldest beyond a size.  Returns the size left. */
extern int64 pce_spool_trim(TimestampTz before, int64 max_bytes);

/* Reads this node's oldest file and returns its path; NULL if there is none. */
extern char *pce_spool_oldest(PceStream *stream, PceFrames *frames);
extern void pce_spool_remove(const char *path);

#endif
