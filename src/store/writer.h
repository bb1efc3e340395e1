/*
 * The writer: the worker that moves the ring to disk and applies retention.
 */
#ifndef PCE_STORE_WRITER_H
#define PCE_STORE_WRITER_H

#include "postgres.h"

#include "datatype/timestamp.h"

#define PCE_WRITER_DETAIL_SIZE 256

typedef enum PceWriterState
{
	PCE_WRITER_STOPPED,
	PCE_WRITER_STORING,
	PCE_WRITER_SPOOLING,
	PCE_WRITER_WAITING, /* for its database or the extension */
	PCE_WRITER_BLOCKED
} PceWriterState;

typedef struct PceWriterStatus
{
	PceWriterState state;
	int pid;
	TimestampTz stored_until; /* 0 before the first write */
	char detail[PCE_WRITER_DETAIL_SIZE];
} PceWriterStatus;

/* Defines the settings of storage, and when preloading, the ring and the writer. */
extern void pce_store_init(void);

/* Needs preloading. */
extern void pce_writer_status(PceWriterStatus *status);

#endif
