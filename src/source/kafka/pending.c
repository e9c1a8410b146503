/*
 * pending.c
 *		Knows which rejects of a source into a table are still the latest word on their rows.
 *
 * Say the messages for one key are
 *
 *		1 rejected, 2 applied, 3 rejected, 4 rejected
 *
 * To retry 1 would take the row back to before 2, or bring it back if 2 was a
 * tombstone.  3 and 4 may be retried, but once 4 has passed, 3 may not.  So each
 * row that has such rejects has a range of their tickets, here 3 to 4, as a chunk
 * of the source.  The next new message that is applied to the row removes it.
 *
 * Should two keys have one hash, a reject is at worst held to be overtaken.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"

#include "shared/shared.h"
#include "source/kafka/pending.h"

typedef struct TicketRange
{
	int64 first;
	int64 last;
} TicketRange;

/* Chunks are numbered from 1. */
static int64
chunk_of(uint64 row)
{
	return (int64) (row >> 2) + 1;
}

/* False if the row has none. */
static bool
read_range(const Source *source, uint64 row, TicketRange *range)
{
	List *chunks = weir_source_chunks_from(source->id, chunk_of(row), 1);
	const SourceChunk *chunk = chunks ? linitial(chunks) : NULL;
	StringInfoData in;

	if (chunk == NULL || chunk->number != chunk_of(row))
		return false;
	in = (StringInfoData){unconstify(char *, chunk->data.data), chunk->data.len};
	range->first = pq_getmsgint64(&in);
	range->last = pq_getmsgint64(&in);
	return true;
}

static void
write_range(const Source *source, uint64 row, TicketRange range)
{
	StringInfoData out;

	weir_pending_overtaken(source, row);
	if (range.first > range.last)
		return;
	initStringInfo(&out);
	pq_sendint64(&out, range.first);
	pq_sendint64(&out, range.last);
	weir_source_add_chunk(source->id, chunk_of(row), NULL, WEIR_SLICE_OF(&out));
	pfree(out.data);
	CommandCounterIncrement();
}

bool
weir_pending_exist(const Source *source)
{
	return weir_source_last_chunk(source->id) != 0;
}

int64
weir_pending_add(const Source *source, uint64 row)
{
	int64 ticket = weir_shared_ticket();
	TicketRange range = {ticket, ticket};

	/* The range may be from another server, whose clock was ahead. */
	if (read_range(source, row, &range))
		range.last = Max(ticket, range.last + 1);
	write_range(source, row, range);
	return range.last;
}

bool
weir_pending_holds(const Source *source, uint64 row, int64 ticket)
{
	TicketRange range;

	return read_range(source, row, &range) && ticket >= range.first && ticket <= range.last;
}

void
weir_pending_retried(const Source *source, uint64 row, int64 ticket)
{
	TicketRange range;

	if (read_range(source, row, &range))
		write_range(source, row, (TicketRange){ticket + 1, range.last});
}

void
weir_pending_overtaken(const Source *source, uint64 row)
{
	weir_source_delete_chunks(source->id, chunk_of(row), chunk_of(row));
	CommandCounterIncrement();
}

void
weir_pending_truncated(const Source *source)
{
	weir_source_delete_chunks(source->id, 0, PG_INT64_MAX);
	CommandCounterIncrement();
}
