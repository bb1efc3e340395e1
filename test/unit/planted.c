/*
 * The test host takes each block from malloc, so that the sanitizers see its bounds.
 */
#include "planted.h"

#include <math.h>
#include <stdlib.h>

#include <gsl/gsl_randist.h>

typedef struct Header
{
	struct Header *previous;
	struct Header *next;
} Header;

static Header blocks = {&blocks, &blocks};

static void *
allocate(PceEnv *env, size_t bytes)
{
	Header *header = env->used <= env->budget ? calloc(1, sizeof(Header) + bytes) : NULL;

	if (header == NULL)
		abort();
	*header = (Header){&blocks, blocks.next};
	blocks.next = blocks.next->previous = header;
	return header + 1;
}

static void
release(PceEnv *env, void *block)
{
	Header *header = (Header *) block - 1;

	header->previous->next = header->next;
	header->next->previous = header->previous;
	free(header);
}

static void
tick(PceEnv *env)
{
}

Planted *
planted(unsigned seed, int nrows)
{
	static PceEnv env;
	static Planted data;

	for (Header *header = blocks.next, *next; header != &blocks; header = next)
	{
		next = header->next;
		free(header);
	}
	blocks = (Header){&blocks, &blocks};
	env = (PceEnv){.allocate = allocate, .release = release, .tick = tick, .budget = 256 << 20};
	data = (Planted){.env = &env, .rng = pce_generator(&env, seed), .frame.nrows = nrows};
	data.frame.names = pce_alloc(&env, PLANTED_MOST, sizeof(char *));
	data.frame.columns = pce_alloc(&env, PLANTED_MOST, sizeof(double *));
	data.frame.ts = pce_alloc(&env, nrows, sizeof(int64_t));
	for (int row = 0; row < nrows; row++)
		data.frame.ts[row] = row * INT64_C(1000000);
	return &data;
}

double
planted_normal(Planted *data)
{
	return gsl_ran_gaussian_ziggurat(data->rng, 1);
}

double *
planted_noise(Planted *data, const char *name, double persistence)
{
	double *values = pce_alloc(data->env, data->frame.nrows, sizeof(double));
	double value = planted_normal(data);

	for (int row = 0; row < data->frame.nrows; row++)
		values[row] = value =
			persistence * value + sqrt(1 - persistence * persistence) * planted_normal(data);
	data->frame.names[data->frame.ncolumns] = pce_copy_name(data->env, name);
	data->frame.columns[data->frame.ncolumns++] = values;
	return values;
}

void
planted_edge(Planted *data, const char *cause, const char *effect)
{
	data->edges[data->nedges++] =
		(PceKnownEdge){.cause = cause, .effect = effect, .origin = PCE_ORIGIN_GIVEN};
}

PceSem *
planted_train(Planted *data, const char *target)
{
	PceTraining training = {.frame = &data->frame,
							.priors = data->priors,
							.target = target ? pce_frame_find(&data->frame, target) : -1,
							.nedges = data->nedges,
							.edges = data->edges,
							.learn = true,
							.seed = 1};
	PceSem *sem;

	if (pce_train(data->env, &training, &sem) != PCE_TRAINED)
		abort();
	return sem;
}

PceTerm *
planted_term(const PceSem *sem, const char *cause, const char *effect)
{
	return pce_sem_term(sem, pce_sem_find(sem, cause), pce_sem_find(sem, effect));
}
