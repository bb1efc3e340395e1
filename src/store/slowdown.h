/*
 * Follows a series second by second, and tells slowdowns from the healthy time between them.  The
 * idea of normal is frozen while a slowdown lasts.  Needs no server and allocates nothing.
 */
#ifndef PCE_STORE_SLOWDOWN_H
#define PCE_STORE_SLOWDOWN_H

#include <stdbool.h>
#include <stdint.h>

#define PCE_TRACKER_MEMORY 900
#define PCE_TRACKER_LANDMARKS 128

/* A shorter baseline is too little to compare with. */
#define PCE_MIN_BASELINE_S 5

/* One second.  Its level is time / calls, counting at least one call; higher is worse. */
typedef struct PceBeat
{
	int64_t second;
	double time;
	double calls;
	bool excluded; /* can be slow, but never counts as normal */
} PceBeat;

typedef struct PceTrackerRules
{
	double ratio;	   /* a slow second is this many times the normal level */
	double min_excess; /* and has this much more time than its calls would normally take */
	int persistence;   /* so many slow seconds among the latest eight make a slowdown */
	double min_calls;  /* with fewer calls a second than this, there is no normal */
	bool calls_fall;   /* a second is slow only if it also has fewer calls than normal */
} PceTrackerRules;

/* Seconds in [since, until). */
typedef struct PceSpan
{
	int64_t since;
	int64_t until;
} PceSpan;

typedef struct PceSlowdown
{
	PceSpan span;
	PceSpan baseline; /* empty if there was none */
} PceSlowdown;

/* What was normal at an earlier time. */
typedef struct PceLandmark
{
	PceSpan span;
	double level;
	double calls;
} PceLandmark;

typedef struct PceTracker
{
	PceTrackerRules rules;
	bool open;
	bool found;
	PceSlowdown latest; /* valid once found */

	/* Private. */
	PceBeat beats[PCE_TRACKER_MEMORY];
	bool slow[PCE_TRACKER_MEMORY];
	int64_t nbeats;
	bool has_normal;
	double normal_level;
	double normal_calls;
	double upper_level;
	PceLandmark landmarks[PCE_TRACKER_LANDMARKS];
	int64_t nlandmarks;
	int64_t calm_at; /* the latest second with no slow one shortly before it */
	int64_t next_landmark;
} PceTracker;

typedef enum PceTransition
{
	PCE_STEADY,
	PCE_OPENED,
	PCE_CLOSED
} PceTransition;

extern void pce_tracker_init(PceTracker *tracker, const PceTrackerRules *rules);

/* Takes the next second; one that is not later than the last is ignored. */
extern PceTransition pce_tracker_feed(PceTracker *tracker, const PceBeat *beat);

/* The latest healthy stretch; during a slowdown, sudden or gradual, the one before it.  Empty if
 * there is none. */
extern PceSpan pce_tracker_baseline(const PceTracker *tracker);

#endif
