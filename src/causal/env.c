/*
 * Counted memory on top of the host's allocator.
 */
#include "causal/env.h"

#include <string.h>

struct PceBlock
{
	PceBlock *older;
	size_t bytes;
};

void *
pce_alloc(PceEnv *env, size_t count, size_t size)
{
	/* An overflowing request becomes one that no host grants. */
	size_t most = SIZE_MAX / 4;
	size_t bytes = count > most / size ? most : sizeof(PceBlock) + count * size;

	env->used += bytes;

	PceBlock *block = env->allocate(env, bytes);

	block->bytes = bytes;
	return block + 1;
}

void
pce_dealloc(PceEnv *env, void *memory)
{
	if (memory == NULL)
		return;

	PceBlock *block = (PceBlock *) memory - 1;

	env->used -= block->bytes;
	env->release(env, block);
}

char *
pce_copy_name(PceEnv *env, const char *name)
{
	size_t bytes = strlen(name) + 1;

	return memcpy(pce_alloc(env, bytes, 1), name, bytes);
}

void *
pce_scratch(PceEnv *env, size_t count, size_t size)
{
	PceBlock *block = (PceBlock *) pce_alloc(env, count, size) - 1;

	block->older = env->scratch;
	env->scratch = block;
	return block + 1;
}

void
pce_rewind(PceEnv *env, PceBlock *mark)
{
	while (env->scratch != mark)
	{
		PceBlock *block = env->scratch;

		env->scratch = block->older;
		pce_dealloc(env, block + 1);
	}
}

gsl_rng *
pce_generator(PceEnv *env, uint64_t seed)
{
	gsl_rng *rng = pce_scratch(env, 1, sizeof(gsl_rng));

	rng->type = gsl_rng_taus2;
	rng->state = pce_scratch(env, 1, rng->type->size);
	gsl_rng_set(rng, pce_scatter(seed));
	return rng;
}
