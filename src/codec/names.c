/*
 * The strings of a block.  A frame's new strings are compressed with zstd against the block's
 * earlier ones, since query texts and kernel stacks resemble each other.
 *
 * zstd's contexts come from malloc, which an error would jump past, so each process keeps one pair.
 */
#include "codec/names.h"

#include <zstd.h>

#define PREFIX_BYTES ((size_t) 32 * 1024)
#define COMPRESSION_LEVEL 3

/* Bounds on what a damaged block can make its reader allocate.  Strings beyond them are unknown. */
#define MAX_POOL_BYTES ((size_t) 32 * 1024 * 1024)
#define MAX_NAMES ((size_t) 1024 * 1024)

static ZSTD_CCtx *compressor;
static ZSTD_DCtx *decompressor;

static size_t
prefix_size(size_t offset)
{
	return offset < PREFIX_BYTES ? offset : PREFIX_BYTES;
}

int64_t
pce_name_number(PceNames *names, const char *string)
{
	size_t known = names->numbers.count;

	if (string == NULL || known == MAX_NAMES ||
		names->pool.count + PCE_MAX_NAME_BYTES >= MAX_POOL_BYTES)
		return 0;

	size_t size = strnlen(string, PCE_MAX_NAME_BYTES);
	size_t index = pce_intern(names->arena, &names->numbers, string, size);

	if (index == known)
		pce_bytes_append(names->arena, &names->pool, names->numbers.items[index].data, size + 1);
	return (int64_t) index + 1;
}

bool
pce_names_write(PceNames *names)
{
	size_t size = names->pool.count - names->pool_written;
	size_t prefix = prefix_size(names->pool_written);

	names->compressed.count = 0;
	if (size == 0)
		return true;
	if (compressor == NULL && (compressor = ZSTD_createCCtx()) == NULL)
		return false;
	PCE_RESERVE(names->arena, &names->compressed, ZSTD_compressBound(size));

	const uint8_t *start = names->pool.items + names->pool_written;

	ZSTD_CCtx_reset(compressor, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_refPrefix(compressor, start - prefix, prefix);
	size = ZSTD_compress2(compressor, names->compressed.items, names->compressed.capacity, start,
						  size);
	if (ZSTD_isError(size))
		return false;
	names->compressed.count = size;
	names->pool_written = names->pool.count;
	return true;
}

bool
pce_names_read(PceNames *names, const uint8_t *data, size_t size)
{
	PceBytes *pool = &names->pool;
	size_t prefix = prefix_size(pool->count);

	/* zstd's error values are huge too. */
	unsigned long long added = ZSTD_getFrameContentSize(data, size);

	if (added == 0 || added > MAX_POOL_BYTES - pool->count)
		return false;
	if (decompressor == NULL && (decompressor = ZSTD_createDCtx()) == NULL)
		return false;
	PCE_RESERVE(names->arena, pool, pool->count + added);

	uint8_t *start = pool->items + pool->count;

	ZSTD_DCtx_reset(decompressor, ZSTD_reset_session_only);
	ZSTD_DCtx_refPrefix(decompressor, start - prefix, prefix);
	if (ZSTD_decompressDCtx(decompressor, start, added, data, size) != added ||
		start[added - 1] != '\0')
		return false;

	for (size_t end = pool->count + added; pool->count < end;)
	{
		if (names->count == MAX_NAMES)
			return false;
		PCE_RESERVE(names->arena, names, names->count + 1);
		names->items[names->count++].offset = pool->count;
		pool->count += strlen((const char *) pool->items + pool->count) + 1;
	}
	return true;
}
