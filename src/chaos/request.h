/*
 * Checks that the SQL functions of chaos share.
 */
#ifndef PCE_CHAOS_REQUEST_H
#define PCE_CHAOS_REQUEST_H

/* Returns the intensity, or raises an error unless it is between 0 and 1. */
extern double pce_checked_intensity(double intensity);

#endif
