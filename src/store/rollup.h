/*
 * Minute roll-ups, which outlast raw history.
 */
#ifndef PCE_STORE_ROLLUP_H
#define PCE_STORE_ROLLUP_H

#include "postgres.h"

#include "datatype/timestamp.h"

/*
 * Rolls up the node's next hour, if it is complete; or its complete minutes, if they begin before
 * "urgent_until".  Returns false if there was nothing to do.  Needs a transaction.
 */
extern bool pce_rollup_next(const char *node, TimestampTz urgent_until);

#endif
