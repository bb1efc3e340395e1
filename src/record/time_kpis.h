/*
 * Divides database time by wait and by kernel state.
 */
#ifndef PCE_RECORD_TIME_KPIS_H
#define PCE_RECORD_TIME_KPIS_H

#include "host/threads.h"

/* Needs the slice's samples and db_time.  Also sets cpu_backends, unless usage is NULL. */
extern void pce_time_kpis_fill(PceSlice *slice, const PceUsage *usage);

#endif
