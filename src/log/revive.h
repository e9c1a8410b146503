/*
 * revive.h
 *		Saves a rejected event, and makes a batch of saved ones again.
 */
#ifndef WEIR_LOG_REVIVE_H
#define WEIR_LOG_REVIVE_H

#include "catalog/rejects.h"
#include "log/log.h"

/* One row of a batch that has all of a log's stored columns. */
extern Slice weir_event_save(const Batch *whole, int row);

/*
 * The events of these rejects, as weir_reader_open() would give them with the
 * same descriptor and columns, had they come when the reader was at watermark.
 */
extern Batch *weir_events_revive(int64 log, TupleDesc desc, const AttrNumber *columns,
								 const StoredReject *rejects, int count, int64 watermark);

#endif
