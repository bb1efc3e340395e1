/*
 * The server as host of the mathematics.
 */
#ifndef PCE_MODEL_ARENA_H
#define PCE_MODEL_ARENA_H

#include "postgres.h"

#include "causal/env.h"

/*
 * Allocates beneath the current memory context, up to perfce.analysis_memory.  A tick checks for
 * interrupts, and every few seconds tells the client what is being done.
 */
extern PceEnv *pce_arena(void);

#endif
