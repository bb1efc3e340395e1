/*
 * Checkpoints and restartpoints: when they run, and why.
 */
#ifndef PCE_RECORD_CHECKPOINTS_H
#define PCE_RECORD_CHECKPOINTS_H

#include "record/draft.h"

#include "datatype/timestamp.h"

/* Each tick: adds the seconds that it stands for to checkpointing; makes an event of each end. */
extern void pce_observe_checkpoints(PceDraft *draft, TimestampTz now, double weight);

/* Forgets the past, after a time without ticks. */
extern void pce_checkpoints_reset(void);

#endif
