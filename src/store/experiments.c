/*
 * The table of experiments: writing the journal's entries to it, and reading it with the journal.
 *
 * The statements here are fixed and run as the bootstrap superuser, so that the right to run or to
 * train on experiments needs no rights on the table.
 */
#include "store/experiments.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/regproc.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "settings.h"
#include "store/journal_row.h"

#define NUM_COLUMNS 33

typedef struct Row
{
	int filled;
	Datum values[NUM_COLUMNS];
	bool nulls[NUM_COLUMNS];
} Row;

typedef struct Caller
{
	Oid user;
	int security;
	int settings;
} Caller;

static void
add(Row *row, Datum value, bool known)
{
	row->values[row->filled] = value;
	row->nulls[row->filled++] = !known;
}

/* The text may come from a database with another encoding, or have been cut inside a character. */
static void
add_text(Row *row, const char *string)
{
	int length = pg_encoding_verifymbstr(GetDatabaseEncoding(), string, (int) strlen(string));

	add(row, PointerGetDatum(cstring_to_text_with_len(string, length)), length > 0);
}

static void
add_effect(Row *row, const PceJournalEffect *effect)
{
	const double numbers[] = {effect->before, effect->change, effect->low, effect->high};

	for (size_t i = 0; i < lengthof(numbers); i++)
		add(row, Float8GetDatum(numbers[i]), !isnan(numbers[i]));
}

HeapTuple
pce_journal_row(const PceJournalEntry *entry, const char *node, TupleDesc columns)
{
	static const char *const states[] = {"planned", "running", "done", "aborted", "failed"};
	Interval duration = {.time = entry->duration_us};
	Row row = {0};

	add(&row, Int64GetDatum(entry->id), entry->id != 0);
	add_text(&row, entry->fault);
	add(&row, Float8GetDatum(entry->intensity), true);
	add_text(&row, states[entry->state]);
	add(&row, TimestampTzGetDatum(entry->began), entry->began != 0);
	add(&row, TimestampTzGetDatum(entry->ended), entry->ended != 0);
	add_text(&row, entry->requested_by);
	add_text(&row, entry->outcome);
	add_text(&row, node);
	add(&row, IntervalPGetDatum(&duration), true);
	add_text(&row, entry->target);
	add_text(&row, entry->dose);
	add_text(&row, entry->cause);
	add_text(&row, entry->kpi >= 0 ? pce_kpis[entry->kpi].name : "");
	add_effect(&row, &entry->aim);
	add_effect(&row, &entry->latency);
	add_effect(&row, &entry->throughput);
	add(&row, Int32GetDatum(entry->step), entry->step != 0);
	add(&row, Int32GetDatum(entry->steps), entry->step != 0);
	add(&row, Int64GetDatum(entry->seed), entry->step != 0);
	add(&row, BoolGetDatum(entry->external), true);
	add(&row, TimestampTzGetDatum(entry->requested_at), true);
	add_text(&row, entry->session_role);
	add(&row, UUIDPGetDatum(&entry->uid), true);
	if (columns->natts != row.filled)
		elog(ERROR, "perfce_store.experiment does not match the perfce library");
	return heap_form_tuple(columns, row.values, row.nulls);
}

/* An error needs no close_table(): aborting the transaction restores the caller. */
static Caller
open_table(void)
{
	Caller caller;

	/* Without the extension, anyone might have made a schema of our name. */
	if (!OidIsValid(get_extension_oid("perfce", true)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("experiments are recorded in database \"%s\", which lacks the extension",
					   pce_database),
				errhint("Run CREATE EXTENSION perfce there."));
	GetUserIdAndSecContext(&caller.user, &caller.security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, caller.security | SECURITY_LOCAL_USERID_CHANGE |
													  SECURITY_RESTRICTED_OPERATION);
	caller.settings = NewGUCNestLevel();
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	return caller;
}

static void
close_table(Caller caller)
{
	SPI_finish();
	AtEOXact_GUC(false, caller.settings);
	SetUserIdAndSecContext(caller.user, caller.security);
}

static void
run(const char *sql, int nargs, Oid *types, Datum *values, bool read_only)
{
	if (SPI_execute_with_args(sql, nargs, types, values, NULL, read_only, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
}

static Datum
cell(uint64 row, int column, bool *null)
{
	return SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, null);
}

void
pce_journal_store(PceJournalEntry *entry, const char *node)
{
	Caller caller = open_table();
	Oid type = DatumGetObjectId(
		DirectFunctionCall1(regtypein, CStringGetDatum("perfce_store.experiment")));
	TupleDesc columns = lookup_rowtype_tupdesc_copy(type, -1);
	Datum row = HeapTupleGetDatum(pce_journal_row(entry, node, columns));
	bool null;

	run("DELETE FROM perfce_store.experiment WHERE uid = ($1).uid", 1, &type, &row, false);
	run("INSERT INTO perfce_store.experiment SELECT ($1).* RETURNING id", 1, &type, &row, false);
	if (SPI_processed != 1)
		elog(ERROR, "could not record an experiment");
	entry->id = DatumGetInt64(cell(0, 1, &null));
	close_table(caller);
}

bool
pce_experiment_exists(int64 id)
{
	Caller caller = open_table();
	Oid type = INT8OID;
	Datum value = Int64GetDatum(id);

	run("SELECT FROM perfce_store.experiments WHERE id = $1", 1, &type, &value, true);

	bool found = SPI_processed > 0;

	close_table(caller);
	return found;
}

int
pce_experiments_in(const PceWindow *window, PceExperiment **experiments)
{
	MemoryContext context = CurrentMemoryContext;
	Oid types[] = {TEXTOID, TIMESTAMPTZOID, TIMESTAMPTZOID};
	Datum values[] = {CStringGetTextDatum(window->node != NULL ? window->node : pce_node_name()),
					  TimestampTzGetDatum(window->since), TimestampTzGetDatum(window->until)};
	Caller caller = open_table();

	run("SELECT id, fault, cause, coalesce(kpi, ''), intensity, began, coalesce(ended, 'infinity')"
		" FROM perfce_store.experiments"
		" WHERE node = $1 AND coalesce(ended, 'infinity') > $2 AND began < $3 ORDER BY began, id",
		lengthof(types), types, values, true);

	int count = (int) SPI_processed;
	MemoryContext spi_context = MemoryContextSwitchTo(context);
	bool null;

	*experiments = palloc(count * sizeof(PceExperiment));
	for (int i = 0; i < count; i++)
		(*experiments)[i] =
			(PceExperiment){.id = DatumGetInt64(cell(i, 1, &null)),
							.fault = TextDatumGetCString(cell(i, 2, &null)),
							.cause = TextDatumGetCString(cell(i, 3, &null)),
							.kpi = pce_kpi_find(TextDatumGetCString(cell(i, 4, &null))),
							.intensity = DatumGetFloat8(cell(i, 5, &null)),
							.began = DatumGetTimestampTz(cell(i, 6, &null)),
							.ended = DatumGetTimestampTz(cell(i, 7, &null))};
	MemoryContextSwitchTo(spi_context);
	close_table(caller);
	return count;
}
