/*
 * Who blocks whom.
 */
#ifndef PCE_RECORD_LOCKS_H
#define PCE_RECORD_LOCKS_H

#include "record/draft.h"

/*
 * Each tick: sets blocker_pid and blocks_another in pce_processes, and returns how many sessions
 * are at the head of a chain.  The draft keeps the graph of its tick with the most waiters.
 */
extern int pce_observe_locks(PceDraft *draft);

#endif
