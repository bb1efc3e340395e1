/*
 * A growing array.  Pids mostly arrive in order, so keeping one sorted by pid moves little.
 */
#include "host/vector.h"

#include <stdlib.h>
#include <string.h>

static char *
item_at(const PceVector *vector, int index)
{
	return (char *) vector->items + (size_t) index * vector->item_size;
}

static int32_t
key_at(const PceVector *vector, int index)
{
	int32_t key;

	memcpy(&key, item_at(vector, index), sizeof(key));
	return key;
}

/* The index of the first item whose key is not less. */
static int
lower_bound(const PceVector *vector, int32_t key)
{
	int low = 0;
	int high = vector->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (key_at(vector, middle) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void *
insert_at(PceVector *vector, int index)
{
	char *item;

	if (vector->count == vector->capacity)
	{
		int capacity = vector->capacity ? vector->capacity * 2 : 64;
		void *items = reallocarray(vector->items, capacity, vector->item_size);

		if (items == NULL)
			return NULL;
		vector->items = items;
		vector->capacity = capacity;
	}
	item = item_at(vector, index);
	memmove(item + vector->item_size, item, (size_t) (vector->count - index) * vector->item_size);
	vector->count++;
	return memset(item, 0, vector->item_size);
}

void *
pce_vector_append(PceVector *vector)
{
	return insert_at(vector, vector->count);
}

void *
pce_vector_find(const PceVector *vector, int32_t key)
{
	int index = lower_bound(vector, key);

	return index < vector->count && key_at(vector, index) == key ? item_at(vector, index) : NULL;
}

void *
pce_vector_enter(PceVector *vector, int32_t key)
{
	int index = lower_bound(vector, key);
	void *item;

	if (index < vector->count && key_at(vector, index) == key)
		return item_at(vector, index);
	item = insert_at(vector, index);
	return item ? memcpy(item, &key, sizeof(key)) : NULL;
}

void
pce_vector_remove(PceVector *vector, void *item)
{
	char *next = (char *) item + vector->item_size;

	memmove(item, next, item_at(vector, vector->count) - next);
	vector->count--;
}

void
pce_vector_free(PceVector *vector)
{
	free(vector->items);
	*vector = (PceVector){.item_size = vector->item_size};
}
