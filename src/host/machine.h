/*
 * The KPIs of the machine: CPU, memory, disks and network, within the caller's cgroups.
 */
#ifndef PCE_HOST_MACHINE_H
#define PCE_HOST_MACHINE_H

#include "host/disks.h"
#include "host/readings.h"

typedef struct PceMachine PceMachine;

/* Watches the first PCE_MAX_DISKS distinct disks.  Keeps "root".  NULL if memory is short. */
extern PceMachine *pce_machine_open(const char *root, const PceDisk *disks, int ndisks);
extern void pce_machine_close(PceMachine *machine);

/* Rates are since the last call; "now" is in monotonic seconds.  Valid until the next call. */
extern const PceReadings *pce_machine_read(PceMachine *machine, double now);

#endif
