/*
 * The backends' shared state, and the way from their tallies to the sampler.
 */
#include "record/backend.h"

#include "miscadmin.h"

#include "record/queue.h"
#include "shmem.h"

/* Emptied at every tick; at 10 a second, enough for 160,000 statements a second to miss a tally. */
#define QUEUE_CAPACITY 16384
#define READ_ATTEMPTS 100

/* The last resort, which keeps the totals right when even the queue is full. */
typedef struct Overflow
{
	pg_atomic_uint64 statements;
	pg_atomic_uint64 counters[PCE_NUM_COUNTERS];
} Overflow;

static Overflow *overflow;
static char *backends;
static PceQueue *queue;

#define BACKEND_SIZE CACHELINEALIGN(sizeof(PceBackend))

static Size
backends_size(void)
{
	return (MaxBackends + NUM_AUXILIARY_PROCS) * BACKEND_SIZE;
}

static Size
area_size(void)
{
	return CACHELINEALIGN(sizeof(Overflow)) + backends_size() +
		   pce_queue_size(QUEUE_CAPACITY, sizeof(PceTally));
}

static void
init_area(void *memory)
{
	overflow = memory;
	pg_atomic_init_u64(&overflow->statements, 0);
	for (int i = 0; i < PCE_NUM_COUNTERS; i++)
		pg_atomic_init_u64(&overflow->counters[i], 0);

	backends = (char *) memory + CACHELINEALIGN(sizeof(Overflow));
	for (Size offset = 0; offset < backends_size(); offset += BACKEND_SIZE)
	{
		PceBackend *backend = (PceBackend *) (backends + offset);

		pg_atomic_init_u64(&backend->credited, 0);
		pg_atomic_init_u64(&backend->nested_credited, 0);
		pg_atomic_init_flag(&backend->busy);
	}
	queue = pce_queue_create(backends + backends_size(), QUEUE_CAPACITY, sizeof(PceTally));
}

void
pce_backends_init(void)
{
	static const PceShmemArea area = {"perfce backends", area_size, 0, init_area};

	pce_shmem_register(&area);
}

PceBackend *
pce_backend_of(const PGPROC *proc)
{
	return (PceBackend *) (backends + (proc - ProcGlobal->allProcs) * BACKEND_SIZE);
}

void
pce_read_session(const PceBackend *backend, PceSession *session)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++)
	{
		uint32 changes = backend->changes;

		pg_read_barrier();
		*session = backend->session;
		pg_read_barrier();
		if (changes % 2 == 0 && changes == backend->changes)
			return;
	}

	/* The backend lost its CPU in the middle of a change: do not pair its query and plan. */
	session->top.plan_id = session->nested.plan_id = 0;
}

static inline bool
add_to_own_tallies(PceBackend *backend, const PceTally *tally)
{
	for (PceTally *own = backend->tallies; own < backend->tallies + backend->ntallies; own++)
	{
		if (own->key.query_id == tally->key.query_id &&
			memcmp(&own->key, &tally->key, sizeof(PceWorkKey)) == 0)
		{
			pce_add_tally(own, tally);
			return true;
		}
	}
	if (backend->ntallies == PCE_BACKEND_TALLIES)
		return false;
	backend->tallies[backend->ntallies++] = *tally;
	return true;
}

void
pce_submit_tally(PceBackend *backend, const PceTally *tally)
{
	bool done = false;

	if (pg_atomic_test_set_flag(&backend->busy))
	{
		if (tally->key.kind == PCE_WORK_STATEMENT && tally->counters[PCE_CALLS] > 0)
		{
			pce_histogram_add(&backend->durations, tally->counters[PCE_DURATION_US]);
			backend->has_durations = true;
		}
		done = tally->pid == 0 && add_to_own_tallies(backend, tally);
		pg_atomic_clear_flag(&backend->busy);
	}
	if (done || pce_queue_push(queue, tally, QUEUE_CAPACITY))
		return;

	pg_atomic_fetch_add_u64(&overflow->statements, 1);
	if (tally->key.kind == PCE_WORK_STATEMENT)
		for (int i = 0; i < PCE_NUM_COUNTERS; i++)
			if (tally->counters[i] != 0)
				pg_atomic_fetch_add_u64(&overflow->counters[i], tally->counters[i]);
}

void
pce_take_queued_tallies(PceTallyVisitor visit)
{
	static uint64 overflowed;
	PceTally tally;

	/* Bounded, since the backends may push as fast as we pop. */
	for (int i = 0; i < QUEUE_CAPACITY && pce_queue_pop(queue, &tally); i++)
		visit(&tally);

	if (overflowed != pce_unattributed_statements())
	{
		overflowed = pce_unattributed_statements();
		tally = (PceTally){.key.kind = PCE_WORK_STATEMENT};
		for (int i = 0; i < PCE_NUM_COUNTERS; i++)
			tally.counters[i] = (int64) pg_atomic_exchange_u64(&overflow->counters[i], 0);
		visit(&tally);
	}
}

void
pce_take_backend_tallies(PceBackend *backend, PceTallyVisitor visit, PceHistogram *durations)
{
	PceTally taken[PCE_BACKEND_TALLIES];
	int count;

	if (backend->ntallies == 0 && !backend->has_durations)
		return;

	/* The backend may have lost its CPU while at its tallies; they keep until the next slice. */
	if (!pg_atomic_test_set_flag(&backend->busy))
		return;
	count = backend->ntallies;
	memcpy(taken, backend->tallies, count * sizeof(PceTally));
	pce_histogram_move(durations, &backend->durations);
	backend->ntallies = 0;
	backend->has_durations = false;
	pg_atomic_clear_flag(&backend->busy);

	for (int i = 0; i < count; i++)
		visit(&taken[i]);
}

uint64
pce_unattributed_statements(void)
{
	return overflow ? pg_atomic_read_u64(&overflow->statements) : 0;
}
