/*
 * Builds the result of a set-returning function, a column at a time.
 */
#ifndef PCE_STORE_ROWS_H
#define PCE_STORE_ROWS_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "funcapi.h"

typedef struct PceRows
{
	ReturnSetInfo *result;
	MemoryContext row_memory;
	MemoryContext caller;
	int column;
	Datum *values;
	bool *nulls;
} PceRows;

extern void pce_rows_begin(FunctionCallInfo fcinfo, PceRows *rows);

/* Whatever is allocated between these two is freed with the row. */
extern void pce_row_begin(PceRows *rows);
extern void pce_row_end(PceRows *rows);

/* Each sets the next column.  NULL, NaN and a time of 0 are null. */
extern void pce_row_datum(PceRows *rows, Datum value, bool isnull);
extern void pce_row_text(PceRows *rows, const char *value);
extern void pce_row_float(PceRows *rows, double value);
extern void pce_row_time(PceRows *rows, TimestampTz value);

#endif
