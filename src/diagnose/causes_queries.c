/*
 * Causes that make each call of a query cost more.  They are told apart by the work counted for a
 * call, which contention does not inflate as it does time.
 */
#include "diagnose/catalogue.h"

/* The relation locks that a backend can take without the shared lock table, by default. */
#define FAST_PATH_LOCKS 16

#define BUFFER_FLOOR 2.0

/* The cache has been renamed between versions. */
static bool
is_contended_cache(const char *name)
{
	return pce_text_has(name, "subtrans") || pce_text_has(name, "multixact");
}

static double
buffers_grew(const PceChange *change, double from, double to)
{
	return pce_ramp(PCE_PER_CALL_RATIO(change, buffers, BUFFER_FLOOR), from, to);
}

/* Its time on a CPU alone is now several times what a whole call used to take. */
static double
cpu_grew(const PceChange *change)
{
	if (change->before == NULL)
		return 0;
	return pce_ramp(change->now->states[PCE_CPU] / (change->growth * change->before->time), 1.2,
					2.5);
}

static double
per_call(const PceChange *change, double rate)
{
	return rate / change->calls;
}

static double
per_call_before(const PceChange *change, double rate)
{
	return rate * change->growth / change->calls;
}

static double
claim_many_locks(const PceContrast *contrast, const PceChange *change)
{
	const PceChange *core = change->core;
	const PceQuery *query = core->now;
	double waits = change->now->states[PCE_LOCK_MANAGER] / change->now->time;

	/* A report that reads much from each partition is expensive for that, not for its locks. */
	double locking_matters =
		fmax(fmax(pce_ramp(query->plan_time / query->time, 0.1, 0.3), pce_ramp(waits, 0.02, 0.1)),
			 1 - pce_ramp(query->buffers / query->relations, 5, 20));
	double more = core->before == NULL
					  ? 1
					  : fmax(pce_ramp(PCE_PER_CALL_RATIO(core, relations, 1), 1.3, 2),
							 pce_ramp(waits, 0.1, 0.3));

	return pce_ramp(per_call(core, query->relations), FAST_PATH_LOCKS, 2 * FAST_PATH_LOCKS) *
		   locking_matters * more;
}

static void
describe_many_locks(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	if (change == NULL && (change = pce_most_in_state(contrast, PCE_LOCK_MANAGER)) == NULL)
		return;
	change = change->core;
	finding->culprit = pce_word_query(change->now);
	finding->chain =
		psprintf("%s locks %s tables and indexes in each call, beyond the fast path",
				 finding->culprit, pce_word_number(per_call(change, change->now->relations)));
	finding->action =
		"Add the partition key to the query's WHERE clause, and drop unused indexes and partitions.";
}

static bool
plan_changed(const PceChange *change)
{
	return change->before != NULL && change->before->plan_id != 0 && change->now->plan_id != 0 &&
		   change->before->plan_id != change->now->plan_id;
}

static double
temp_grew(const PceChange *change)
{
	return pce_ramp(PCE_PER_CALL_RATIO(change, temp_bytes, 32 * 1024), 1.5, 3);
}

static double
horizon_ageing(const PceContrast *contrast)
{
	const PcePeriod *now = contrast->now;

	/* Statements in flight hold the horizon too, but only for a moment's worth of commits. */
	double held_s = now->mean[PCE_KPI_XMIN_AGE] / fmax(now->mean[PCE_KPI_COMMITS], 1);

	return pce_ramp(held_s, 0.7, 2) *
		   pce_ramp(pce_ratio(contrast, PCE_KPI_XMIN_AGE, 20), 1.05, 1.5);
}

/*
 * Dead rows swell a table, so they can change its plans too.  A worse plan is a step, and then
 * costs the same in each call, while dead rows cost more as the horizon ages.  Returns the part of
 * the plan's added buffers that such a climb explains.
 */
static double
climbs_with_horizon(const PceContrast *contrast, const PceChange *change)
{
	const PceLine *line = &change->now->buffers_by_age;
	double climb = pce_line_slope(line) * (line->mean_x - contrast->before->mean[PCE_KPI_XMIN_AGE]);
	double added = line->mean_y - per_call_before(change, change->before->buffers);

	return horizon_ageing(contrast) * pce_ramp(pce_line_t(line), 2, 4) *
		   pce_ramp(climb / added, 0.2, 0.8);
}

static double
claim_plan(const PceContrast *contrast, const PceChange *change)
{
	const PceChange *core = change->core;

	if (!plan_changed(core) || (temp_grew(core) > 0 && pce_setting_change(contrast, "work_mem")))
		return 0;

	/* A plan so bad that no call finishes has counted no buffers. */
	return fmax(buffers_grew(core, 1.5, 3), cpu_grew(change) * (1 - temp_grew(core))) *
		   (1 - climbs_with_horizon(contrast, core));
}

static void
describe_plan(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const char *before;
	const char *now;

	if (change == NULL)
		return;
	change = change->core;
	before = change->before->plan.text ? change->before->plan.text : "another plan";
	now = change->now->plan.text ? change->now->plan.text : "another plan";
	finding->culprit = psprintf("%s: %s -> %s", pce_word_query(change->now), before, now);
	finding->chain = psprintf("%s went from %s to %s, and from %s to %s buffers a call",
							  pce_word_query(change->now), before, now,
							  pce_word_number(per_call_before(change, change->before->buffers)),
							  pce_word_number(per_call(change, change->now->buffers)));
	finding->action = "Undo the trigger: CREATE INDEX CONCURRENTLY a lost index, reset a planner "
					  "setting, or ANALYZE the table.";
}

static double
claim_jit(const PceContrast *contrast, const PceChange *change)
{
	const PceQuery *query = change->now;
	double usual = change->before ? change->growth * change->before->jit_time : 0;

	/* Compiling is timed by the clock, so it includes its wait for a CPU. */
	return pce_ramp((query->jit_time - usual) / pce_cpu_demand(query->states), 0.15, 0.4) *
		   (change->before ? pce_ramp(query->jit_time / query->time /
										  (usual / (change->growth * change->before->time) + 0.01),
									  1.3, 2)
						   : 1);
}

static void
describe_jit(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	if (change == NULL)
		return;
	finding->culprit = psprintf("%s, jit_above_cost", pce_word_query(change->core->now));
	finding->chain =
		psprintf("%s spends %s ms compiling in each call", pce_word_query(change->core->now),
				 pce_word_number(1000 * per_call(change, change->now->jit_time)));
	finding->action =
		"ALTER SYSTEM SET jit = off; SELECT pg_reload_conf(); -- or raise jit_above_cost";
}

static double
claim_temp(const PceContrast *contrast, const PceChange *change)
{
	const PceQuery *query = change->now;

	if (change->before != NULL && query->calls > 0)
		return temp_grew(change);

	/* A new or unfinished query has nothing to compare, but may spend its time on the files. */
	return pce_ramp(change->extra[PCE_TEMP_IO] / pce_work_time(query->states), 0.3, 0.6);
}

static void
describe_temp(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	if (change == NULL)
		return;
	finding->culprit = psprintf("%s, work_mem", pce_word_query(change->core->now));
	finding->chain = psprintf("%s moves %s through temporary files in each call",
							  pce_word_query(change->core->now),
							  pce_word_bytes(per_call(change, change->now->temp_bytes)));
	finding->action = "SET work_mem = '64MB'; -- or more, for this query's role or session only";
}

static double
cache_accesses(const PcePeriod *period)
{
	/* As PostgreSQL 15 and 16 name the caches, and as later versions do. */
	static const char *const caches[] = {"Subtrans",	   "MultiXactOffset",  "MultiXactMember",
										 "subtransaction", "multixact_offset", "multixact_member"};
	double accesses = 0;

	for (size_t i = 0; i < lengthof(caches); i++)
		accesses += pce_tally_value(period, PCE_KPI_SLRU_ACCESSES, caches[i]);
	return accesses / fmax(period->mean[PCE_KPI_CALLS], 1);
}

static double
claim_slru(const PceContrast *contrast, const PceChange *change)
{
	const PceQuery *query = change->now;
	double waits = pce_ramp(change->extra[PCE_SLRU] / pce_work_time(query->states), 0.03, 0.15);

	if (waits > 0 || cpu_grew(change) == 0)
		return waits;
	return cpu_grew(change) * (1 - buffers_grew(change, 2, 4)) *
		   pce_ramp((cache_accesses(contrast->now) + 2) / (cache_accesses(contrast->before) + 2), 3,
					10);
}

static void
describe_slru(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PceTally *cache = pce_top_riser(contrast, PCE_KPI_SLRU_READS);
	const PceTally *overflow = pce_top_tally(contrast->now, PCE_KPI_SUBXACT_OVERFLOW);

	if (cache == NULL || !is_contended_cache(cache->key.subject))
		cache = pce_top_riser(contrast, PCE_KPI_SLRU_ACCESSES);
	if (change == NULL && (change = pce_most_in_state(contrast, PCE_SLRU)) == NULL)
		return;
	finding->culprit =
		psprintf("%s cache, %s", pce_word_subject(cache, "an SLRU"), pce_word_query(change->now));
	finding->chain =
		psprintf("lookups in the %s cache went from %s to %s a statement",
				 pce_word_subject(cache, "SLRU"), pce_word_number(cache_accesses(contrast->before)),
				 pce_word_number(cache_accesses(contrast->now)));
	finding->action =
		"Use fewer savepoints, exception blocks and shared row locks, and end long transactions.";
	if (overflow != NULL && overflow->pid != 0)
	{
		finding->culprit = psprintf("%s; pid %d overflowed", finding->culprit, overflow->pid);
		finding->action = pce_word_signal(contrast, "terminate", overflow->pid,
										  "it has more than 64 subtransactions");
	}
}

static double
steps_over_dead_rows(const PceContrast *contrast, const PceChange *change)
{
	return horizon_ageing(contrast) * fmax(buffers_grew(change->core, 1.3, 2.5), cpu_grew(change));
}

/* If the change is the long statement that holds the horizon, the query that suffers most from it.
 */
static const PceChange *
victim_of(const PceContrast *contrast, const PceChange *change)
{
	const PceTally *owner;
	ListCell *cell;

	if (change->now->time / change->calls < 1)
		return NULL;
	owner = pce_top_tally(contrast->now, PCE_KPI_XMIN_AGE);
	if (owner == NULL || owner->pid != change->now->pid)
		return NULL;
	foreach (cell, contrast->changes)
	{
		const PceChange *other = lfirst(cell);

		if (other != change && other->extra_time > 0.3 * change->extra_time &&
			steps_over_dead_rows(contrast, other) > 0.5)
			return other;
	}
	return NULL;
}

static double
claim_xmin(const PceContrast *contrast, const PceChange *change)
{
	return victim_of(contrast, change) ? 1 : steps_over_dead_rows(contrast, change);
}

static void
describe_xmin(const PceContrast *contrast, const PceChange *change, PceFinding *finding)
{
	const PceTally *owner = pce_top_tally(contrast->now, PCE_KPI_XMIN_AGE);
	const char *subject = pce_word_subject(owner, "an unknown owner");
	bool session = owner != NULL && owner->pid != 0 && pce_text_is(subject, "session");
	const char *who = session ? psprintf("pid %d", owner->pid) : subject;

	if (change == NULL)
		return;
	if (victim_of(contrast, change) != NULL)
		change = victim_of(contrast, change);
	change = change->core;
	finding->culprit = psprintf("%s holds back cleanup of %s", who,
								change->now->relation.text ? change->now->relation.text
														   : pce_word_text(change->now->text));
	finding->chain = psprintf(
		"%s keeps the xmin horizon %s transactions old, so %s steps over dead "
		"rows: %s buffers a call, %s",
		who, pce_word_number(contrast->now->last[PCE_KPI_XMIN_AGE]), pce_word_query(change->now),
		pce_word_number(per_call(change, change->now->buffers)),
		plan_changed(change) ? "and its plan has changed too" : "with the same plan");
	finding->action =
		session ? pce_word_signal(contrast, "terminate", owner->pid, "then VACUUM the table")
				: "Advance or drop the slot, end the standby's query or finish the prepared "
				  "transaction; then VACUUM the table.";
}

const PceCause pce_query_causes[] = {
	{
		.name = "lock_manager_contention",
		.owns = PCE_OWNS(PCE_LOCK_MANAGER),
		.claim = claim_many_locks,
		.describe = describe_many_locks,
		.risk = "A dropped index may be needed by a rare query.",
		PCE_KPIS(PCE_KPI_RELATIONS_PER_CALL, PCE_KPI_PLAN_TIME),
		.triggers = "ddl partition",
		.lookalikes = "expensive_query plan_regression load_surge",
	},
	{
		.name = "plan_regression",
		.claim = claim_plan,
		.describe = describe_plan,
		.risk = "An index build loads the disk; new statistics can change other plans too.",
		PCE_KPIS(PCE_KPI_BUFFERS_PER_CALL),
		.triggers = "ddl analyze enable_ _cost plan_ effective_cache",
		.lookalikes = "xmin_horizon expensive_query load_surge noisy_neighbor",
	},
	{
		.name = "jit_overhead",
		.claim = claim_jit,
		.describe = describe_jit,
		.risk = "Long analytic queries may get slower.",
		PCE_KPIS(PCE_KPI_JIT_TIME),
		.triggers = "jit analyze",
		.lookalikes = "plan_regression expensive_query noisy_neighbor",
	},
	{
		.name = "temp_spill",
		.claim = claim_temp,
		.describe = describe_temp,
		.risk = "Each sort and hash of each session may take that much memory.",
		PCE_KPIS(PCE_KPI_TEMP_BYTES),
		.triggers = "work_mem hash_mem",
		.lookalikes = "plan_regression expensive_query storage_slow",
	},
	{
		.name = "slru_contention",
		.owns = PCE_OWNS(PCE_SLRU),
		.claim = claim_slru,
		.describe = describe_slru,
		.risk = "An ended transaction's work is rolled back.",
		PCE_KPIS(PCE_KPI_SLRU_ACCESSES, PCE_KPI_SLRU_READS, PCE_KPI_SUBXACT_OVERFLOW),
		.lookalikes = "xmin_horizon plan_regression load_surge",
	},
	{
		.name = "xmin_horizon",
		.claim = claim_xmin,
		.describe = describe_xmin,
		.risk = "The owner's work is lost; a standby whose slot is dropped may have to be rebuilt.",
		PCE_KPIS(PCE_KPI_XMIN_AGE),
		.triggers = "hot_standby_feedback",
		.lookalikes = "plan_regression idle_in_transaction slru_contention load_surge",
	},
	{0},
};
