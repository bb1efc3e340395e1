/*
 * The strings of a block.  Each is stored once, in the first frame that uses it, and is known by
 * its number from then on; 0 is NULL.
 */
#ifndef PCE_CODEC_NAMES_H
#define PCE_CODEC_NAMES_H

#include "codec/bits.h"

/* Longer strings are cut. */
#define PCE_MAX_NAME_BYTES 16384

/* Returns a copy of a decoded string that outlives the block. */
typedef struct PceKeeper
{
	const char *(*keep)(void *arg, const char *string);
	void *arg;
} PceKeeper;

typedef struct PceName
{
	size_t offset;	  /* in the pool */
	const char *kept; /* once it has been asked for */
} PceName;

typedef struct PceNames
{
	const PceCodecArena *arena;
	PceBytes pool; /* every string, each with its terminator */

	/* Encoding. */
	PceInterner numbers;
	size_t pool_written;
	PceBytes compressed;

	/* Decoding. */
	PceKeeper keeper;
	PceName *items;
	size_t count;
	size_t capacity;
} PceNames;

extern int64_t pce_name_number(PceNames *names, const char *string);

/* Compresses the strings numbered since the last call into names->compressed. */
extern bool pce_names_write(PceNames *names);

extern bool pce_names_read(PceNames *names, const uint8_t *data, size_t size);

/* A decoded string; NULL for a number that has none. */
static inline const char *
pce_name_string(PceNames *names, int64_t number)
{
	if ((uint64_t) number - 1 >= names->count)
		return NULL;

	PceName *name = &names->items[number - 1];

	if (name->kept == NULL)
		name->kept =
			names->keeper.keep(names->keeper.arg, (const char *) names->pool.items + name->offset);
	return name->kept;
}

#endif
