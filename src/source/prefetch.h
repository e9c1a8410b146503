/*
 * prefetch.h
 *		Brings a heap page into the processor's cache.
 */
#ifndef WEIR_SOURCE_PREFETCH_H
#define WEIR_SOURCE_PREFETCH_H

#include "executor/tuptable.h"
#include "storage/bufmgr.h"

#define CACHE_LINE_BYTES 64

/*
 * A scan has not looked at the rows of a page that is all visible, so each would be a wait.
 *
 * A function that only prefetches must be inlined: GCC finds it without effect, and drops the call.
 */
static pg_attribute_always_inline void
weir_prefetch_page(const TupleTableSlot *slot)
{
	const char *page = BufferGetPage(((const BufferHeapTupleTableSlot *) slot)->buffer);

	for (int offset = BLCKSZ - CACHE_LINE_BYTES; offset > 0; offset -= CACHE_LINE_BYTES)
		__builtin_prefetch(page + offset);
}

#endif
