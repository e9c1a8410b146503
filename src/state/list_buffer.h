/*
 * list_buffer.h
 *		Holds items back from sorted lists, in order to add them key by key.
 *
 * The lists do not have an item until the buffer is flushed, so their owner must
 * flush it before it reads them, takes an item out, or ends the step.
 */
#ifndef WEIR_STATE_LIST_BUFFER_H
#define WEIR_STATE_LIST_BUFFER_H

#include "state/list.h"

typedef struct ListBuffer ListBuffer;

/* It flushes itself when it holds that many bytes. */
extern ListBuffer *weir_list_buffer_create(SortedLists *lists, Size most_bytes);

/* Adds one of each item, later.  The key and the items are copied. */
extern void weir_list_buffer_add(ListBuffer *buffer, Slice key, const Slice *items, int count);

extern void weir_list_buffer_flush(ListBuffer *buffer);

#endif
