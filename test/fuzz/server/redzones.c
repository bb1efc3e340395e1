/*
 * Shows ASan where the extension's small allocations end.  The server carves them out of larger
 * blocks, in which an overrun would go unseen; here each gets a block of its own, poisoned beyond
 * the bytes asked for.  The linker's --wrap sends the extension's calls here.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "utils/memutils.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
extern void *__real_MemoryContextAllocExtended(MemoryContext context, Size size, int flags);
extern void *__wrap_MemoryContextAllocExtended(MemoryContext context, Size size, int flags);
extern void *__wrap_palloc(Size size);
extern void *__wrap_palloc0(Size size);

void *
__wrap_MemoryContextAllocExtended(MemoryContext context, Size size, int flags)
{
	const Size own_block = ALLOCSET_SEPARATE_THRESHOLD + 1;

	if (!IsA(context, AllocSetContext) || size >= own_block)
		return __real_MemoryContextAllocExtended(context, size, flags);

	char *memory = __real_MemoryContextAllocExtended(context, own_block, flags);

	if (memory != NULL)
		__asan_poison_memory_region(memory + size, MAXALIGN(own_block) - size);
	return memory;
}

void *
__wrap_palloc(Size size)
{
	return __wrap_MemoryContextAllocExtended(CurrentMemoryContext, size, 0);
}

void *
__wrap_palloc0(Size size)
{
	return __wrap_MemoryContextAllocExtended(CurrentMemoryContext, size, MCXT_ALLOC_ZERO);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
