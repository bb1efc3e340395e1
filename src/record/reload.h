/*
 * Events for the settings that a reload changes.
 */
#ifndef PCE_RECORD_RELOAD_H
#define PCE_RECORD_RELOAD_H

/* Reads the configuration files anew, and emits an event for each setting that they change. */
extern void pce_reload_settings(void);

#endif
