/*
 * The running totals behind perfce_metrics, in shared memory.
 */
#ifndef PCE_REPORT_METRICS_H
#define PCE_REPORT_METRICS_H

/* Call while the library is preloaded. */
extern void pce_metrics_init(void);

#endif
