/*
 * Builds the result of a set-returning function.
 */
#include "store/rows.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

void
pce_rows_begin(FunctionCallInfo fcinfo, PceRows *rows)
{
	InitMaterializedSRF(fcinfo, 0);
	rows->result = (ReturnSetInfo *) fcinfo->resultinfo;
	rows->row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "perfce row", ALLOCSET_DEFAULT_SIZES);
	rows->values = palloc(rows->result->setDesc->natts * sizeof(Datum));
	rows->nulls = palloc(rows->result->setDesc->natts * sizeof(bool));
}

void
pce_row_begin(PceRows *rows)
{
	rows->caller = MemoryContextSwitchTo(rows->row_memory);
	rows->column = 0;
}

void
pce_row_end(PceRows *rows)
{
	if (rows->column < rows->result->setDesc->natts)
		elog(ERROR, "the perfce extension is newer than its library");
	tuplestore_putvalues(rows->result->setResult, rows->result->setDesc, rows->values, rows->nulls);
	MemoryContextSwitchTo(rows->caller);
	MemoryContextReset(rows->row_memory);
}

/* A newer library may know more columns than the installed extension declares. */
void
pce_row_datum(PceRows *rows, Datum value, bool isnull)
{
	if (rows->column == rows->result->setDesc->natts)
		return;
	rows->values[rows->column] = value;
	rows->nulls[rows->column++] = isnull;
}

void
pce_row_text(PceRows *rows, const char *value)
{
	pce_row_datum(rows, value != NULL ? CStringGetTextDatum(value) : (Datum) 0, value == NULL);
}

void
pce_row_float(PceRows *rows, double value)
{
	pce_row_datum(rows, Float8GetDatum(value), isnan(value));
}

void
pce_row_time(PceRows *rows, TimestampTz value)
{
	pce_row_datum(rows, TimestampTzGetDatum(value), value == 0);
}
