/*
 * Each standby's lag, by stage.
 */
#ifndef PCE_RECORD_STANDBYS_H
#define PCE_RECORD_STANDBYS_H

#include "record/draft.h"

#include "datatype/timestamp.h"

/* Each tick: raises the slice's replication KPIs, and their details, to what it sees. */
extern void pce_observe_standbys(PceDraft *draft, TimestampTz now);

#endif
