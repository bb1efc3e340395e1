/*
 * The operator's say over chaos.  Only the configuration files can change these settings.
 */
#ifndef PCE_CHAOS_ARMING_H
#define PCE_CHAOS_ARMING_H

#include "postgres.h"

extern int pce_chaos_max_duration_s;
extern int pce_chaos_max_latency_ms;
extern int pce_chaos_max_replica_lag_ms;
extern int pce_chaos_min_free_disk_mb;
extern int pce_chaos_max_recovery_s;

extern void pce_chaos_define_settings(void);

extern const char *pce_host_name(void);

/* Whether perfce.chaos_host names this machine. */
extern bool pce_chaos_armed(void);

/* Whether perfce.chaos_roles lists the role.  Cheap, and needs no transaction. */
extern bool pce_chaos_opted_in(const char *role);

/* For faults on client connections: why there is nothing that they may touch, or NULL. */
extern const char *pce_chaos_roles_obstacle(void);

#endif
