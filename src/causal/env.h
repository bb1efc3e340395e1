/*
 * What the mathematics needs of its host: memory, and a chance to be cancelled.
 *
 * The host owns every block, so an error may jump out of any call that takes a PceEnv.  GSL only
 * ever sees views of such blocks and allocates nothing.
 */
#ifndef PCE_CAUSAL_ENV_H
#define PCE_CAUSAL_ENV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <gsl/gsl_rng.h>

typedef struct PceBlock PceBlock;
typedef struct PceEnv PceEnv;

struct PceEnv
{
	/* Returns zeroed memory, or does not return.  "used" already counts the request. */
	void *(*allocate)(PceEnv *env, size_t bytes);
	void (*release)(PceEnv *env, void *block);
	void (*tick)(PceEnv *env); /* may not return */

	size_t budget; /* bytes; the host enforces it */
	size_t used;
	const char *stage; /* what is being done, for progress reports */
	double progress;   /* 0 to 1 within the stage; negative if unknown */
	PceBlock *scratch;
};

/* Zeroed memory that lasts until pce_dealloc(), or as long as the host's arena. */
extern void *pce_alloc(PceEnv *env, size_t count, size_t size);
extern void pce_dealloc(PceEnv *env, void *memory);
extern char *pce_copy_name(PceEnv *env, const char *name);

/* Zeroed memory that lasts until pce_rewind() to an earlier value of env->scratch. */
extern void *pce_scratch(PceEnv *env, size_t count, size_t size);
extern void pce_rewind(PceEnv *env, PceBlock *mark);

/* A generator in scratch memory. */
extern gsl_rng *pce_generator(PceEnv *env, uint64_t seed);

static inline void
pce_tick(PceEnv *env)
{
	env->tick(env);
}

static inline void
pce_stage(PceEnv *env, const char *stage, double progress)
{
	env->stage = stage;
	env->progress = progress;
	env->tick(env);
}

/* Scatters the bits of a key (the SplitMix64 finaliser). */
static inline uint64_t
pce_scatter(uint64_t key)
{
	key += UINT64_C(0x9e3779b97f4a7c15);
	key = (key ^ (key >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	key = (key ^ (key >> 27)) * UINT64_C(0x94d049bb133111eb);
	return key ^ (key >> 31);
}

static inline double
pce_clamp(double value, double low, double high)
{
	return value < low ? low : (value > high ? high : value);
}

#endif
