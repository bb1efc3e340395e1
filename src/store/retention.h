/*
 * Keeps stored history within its ages and its size.
 */
#ifndef PCE_STORE_RETENTION_H
#define PCE_STORE_RETENTION_H

#include "postgres.h"

extern int pce_retention_s;
extern int pce_max_size_kb;

/* Defines the settings, and when preloading, asks for shared memory. */
extern void pce_retention_init(void);

/*
 * Does the next piece of work, in the writer's transaction.  Returns true if it should be called
 * again once that has committed.  "clock_step" is how far the clock was set since the last call.
 * With "damaged", history that is due to go is not rolled up first.
 */
extern bool pce_retention_step(int64 clock_step_us, bool damaged);

/* Bytes on disk, and how many more may be written.  These measure every segment. */
extern int64 pce_retention_bytes(void);
extern int64 pce_retention_room(void);

/* The same for a session, which must leave some to the writer. */
extern int64 pce_retention_room_to_import(void);
extern int64 pce_retention_room_to_keep(void);

/* What frames of this size may come to on disk. */
extern int64 pce_disk_bytes(int64 frame_bytes);

/*
 * Asks the writer to look at the sizes soon, and to make room for so many more bytes.  The request
 * stands until it has.  Returns false if that is more than it could ever make room for.
 */
extern bool pce_retention_request(int64 bytes);
extern bool pce_retention_is_requested(void);

#endif
