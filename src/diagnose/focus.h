/*
 * Reads the two periods that a request compares.
 */
#ifndef PCE_DIAGNOSE_FOCUS_H
#define PCE_DIAGNOSE_FOCUS_H

#include "diagnose/diagnose.h"
#include "diagnose/period.h"

typedef struct PcePeriods
{
	const PcePeriod *before; /* NULL without a baseline */
	const PcePeriod *now;
	bool narrowed; /* to the slow part of the window asked for */
} PcePeriods;

extern PcePeriods pce_focus(const PceRequest *request);

#endif
