/*
 * The /proc source, for where eBPF cannot be had.
 */
#ifndef PCE_HOST_PROC_H
#define PCE_HOST_PROC_H

#include "host/ledger.h"

typedef struct PceProc PceProc;

/* False if /proc is missing, or numbers processes as another pid namespace does. */
extern bool pce_proc_is_usable(void);

/* NULL if memory is short. */
extern PceProc *pce_proc_open(void);
extern void pce_proc_close(PceProc *proc);

/* Reports the host's threads to the ledger. */
extern void pce_proc_walk(PceProc *proc, PceLedger *ledger, bool complete);

/* Fills in the states.  Their stacks are valid until the next call. */
extern void pce_proc_inspect(PceProc *proc, PceThreadState *states, int count);

#endif
