/*
 * A growing array in malloc'd memory, which can be kept sorted by a leading int32_t such as a pid.
 *
 * Adding or removing an item invalidates pointers to the others.
 */
#ifndef PCE_HOST_VECTOR_H
#define PCE_HOST_VECTOR_H

#include <stddef.h>
#include <stdint.h>

typedef struct PceVector
{
	void *items;
	size_t item_size;
	int count;
	int capacity;
} PceVector;

#define PCE_VECTOR_OF(type) ((PceVector){.item_size = sizeof(type)})

/* A new, zeroed, last item; NULL if memory is short. */
extern void *pce_vector_append(PceVector *vector);

/* For sorted vectors: the item with that key, or NULL. */
extern void *pce_vector_find(const PceVector *vector, int32_t key);

/* The same, but adds a missing item, zeroed except for its key; NULL if memory is short. */
extern void *pce_vector_enter(PceVector *vector, int32_t key);

extern void pce_vector_remove(PceVector *vector, void *item);
extern void pce_vector_free(PceVector *vector);

#endif
