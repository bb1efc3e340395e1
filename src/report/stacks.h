/*
 * Sampled time by stack, for flame graphs.
 */
#ifndef PCE_REPORT_STACKS_H
#define PCE_REPORT_STACKS_H

#include "postgres.h"

#include "lib/stringinfo.h"

#include "report/groups.h"
#include "slice/slice.h"

/*
 * Adds a sample under its frames, joined by ";": the kind of process, with_query the application
 * and the query, then the activity and the kernel's frames.  The key is scratch space.
 */
extern void pce_stacks_add(PceGroups *stacks, StringInfo key, const PceSample *sample,
						   bool with_query);

#endif
