/*
 * An experiment's measured effect: its seconds against the latest ones before it that were clear of
 * any experiment.
 */
#ifndef PCE_CHAOS_OUTCOME_H
#define PCE_CHAOS_OUTCOME_H

#include "store/journal.h"

/* Fills in the effects and returns them in words.  From shared memory: needs no transaction. */
extern char *pce_outcome_from_ring(PceJournalEntry *entry);

/* The same from any node's whole history. */
extern char *pce_outcome_from_history(PceJournalEntry *entry, const char *node);

#endif
