/*
 * Bounded memory, cancellation and progress for one analysis.
 */
#include "model/arena.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "settings.h"

#define TICKS_PER_CLOCK 32
#define REPORT_INTERVAL_MS 3000

typedef struct Arena
{
	PceEnv env; /* first, so that the callbacks can cast */
	MemoryContext context;
	TimestampTz reported;
	unsigned ticks;
} Arena;

static void *
allocate(PceEnv *env, size_t bytes)
{
	if (env->used > env->budget)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the analysis needs more than perfce.analysis_memory (%d kB)",
					   pce_analysis_memory_kb),
				errdetail("It ran out while %s.", env->stage),
				errhint("Use fewer KPIs, or raise perfce.analysis_memory."));
	return MemoryContextAllocExtended(((Arena *) env)->context, bytes,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
release(PceEnv *env, void *block)
{
	pfree(block);
}

static void
tick(PceEnv *env)
{
	Arena *arena = (Arena *) env;

	CHECK_FOR_INTERRUPTS();
	if (++arena->ticks % TICKS_PER_CLOCK != 0 ||
		!TimestampDifferenceExceeds(arena->reported, GetCurrentTimestamp(), REPORT_INTERVAL_MS))
		return;
	arena->reported = GetCurrentTimestamp();
	if (env->progress < 0)
		ereport(NOTICE, errmsg("still %s", env->stage));
	else
		ereport(NOTICE, errmsg("still %s: %.0f%%", env->stage, 100 * env->progress));
}

PceEnv *
pce_arena(void)
{
	Arena *arena = palloc0(sizeof(Arena));

	arena->env = (PceEnv){
		.allocate = allocate,
		.release = release,
		.tick = tick,
		.budget = (size_t) pce_analysis_memory_kb * 1024,
		.stage = "loading the model",
		.progress = -1,
	};
	arena->context =
		AllocSetContextCreate(CurrentMemoryContext, "perfce analysis", ALLOCSET_DEFAULT_SIZES);
	arena->reported = GetCurrentTimestamp();
	return &arena->env;
}
