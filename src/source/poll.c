/*
 * poll.c
 *		Takes the new rows of a relation, by a cursor column.
 *
 * Each turn reads the relation in cursor order from a floor on: the newest
 * cursor value taken, less the overlap.  Rows at or above the floor may have
 * been taken before, in any order, so a hash of each is kept.  Hashes are
 * counted, which keeps rows apart that are equal in every column.  They are
 * stored in chunks, each labelled with the cursor value of its last row and
 * deleted when the floor has passed that.  The floor never goes down.
 *
 * With an overlap of 10, a turn that takes the ids 95, 98 and 100 leaves the floor
 * at 90.  The next finds 95, 97, 98 and 100, as a slow transaction has committed.
 * Only 97 has a hash that is not known, and is taken.  An 89 would never be seen.
 *
 * The position is: the number of chunks, the newest value, and the floor if
 * there is one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "source/cursor.h"
#include "source/poll.h"
#include "source/rows.h"
#include "source/turn.h"

/* The first fetch is small, as nothing is known yet of the rows' size. */
#define FIRST_FETCH_ROWS 64

typedef struct Seen
{
	uint64 hash;
	uint32 count; /* of rows taken before, that this scan has not yet met again */
	char status;
} Seen;

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE Seen
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Poll
{
	Source *source;
	Cursor *cursor;
	MemoryContext context; /* the turn's */

	char *newest; /* or NULL, as the floor may be */
	char *floor;

	List *chunks; /* SourceChunk: those stored, then those to store, which have no number */
	seen_hash *seen;
	int64 seen_rows;

	/* The stored hashes are of other columns: rows up to the newest value count as taken. */
	bool relearning;

	/* The query's first columns are the identity, and the cursor is the first of them. */
	TupleDesc desc;
	FmgrInfo *outputs;
} Poll;

static List *
add_name(List *names, char *name)
{
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return names;
	return lappend(names, name);
}

static List *
add_shared_columns(List *names, const Source *source, Relation relation)
{
	List *shared = weir_rows_shared_columns(source, RelationGetDescr(relation));
	ListCell *cell;

	foreach(cell, shared)
		names = add_name(names, lfirst(cell));
	return names;
}

static List *
choose_identity(const Source *source, Relation relation)
{
	List *names = add_shared_columns(list_make1(source->cursor_column), source, relation);

	for (int i = 0; source->overlap && i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped)
			names = add_name(names, pstrdup(NameStr(column->attname)));
	}
	return names;
}

void
weir_poll_prepare(Source *source, Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	ListCell *cell;

	(void) weir_cursor_create(source, relation);
	source->identity = choose_identity(source, relation);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return;
	foreach(cell, source->identity)
		if (pg_attribute_aclcheck(relid, get_attnum(relid, lfirst(cell)), GetUserId(),
								  ACL_SELECT) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(relation->rd_rel->relkind),
						   RelationGetRelationName(relation));
}

static void
load_seen(Poll *poll)
{
	ListCell *cell;

	poll->seen = seen_create(poll->context, 64, NULL);
	foreach(cell, poll->chunks)
	{
		const SourceChunk *chunk = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		for (int at = 0; at + sizeof(uint64) <= chunk->data.len; at += sizeof(uint64))
		{
			uint64 stored;
			bool found;
			Seen *seen;

			memcpy(&stored, chunk->data.data + at, sizeof(stored));
			seen = seen_insert(poll->seen, pg_ntoh64(stored), &found);
			seen->count = found ? seen->count + 1 : 1;
			poll->seen_rows++;
		}
	}
}

static void
load_position(Poll *poll, Relation relation)
{
	Source *source = poll->source;
	int length = list_length(source->position);
	ListCell *cell;

	poll->newest = length > 1 ? lsecond(source->position) : NULL;
	poll->floor = length > 2 ? lthird(source->position) : NULL;
	poll->chunks = weir_source_chunks(source->id, SIZE_MAX);
	if (length > 0 && list_length(poll->chunks) != pg_strtoint32(linitial(source->position)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the record of the rows that the source has taken has not been restored"));

	foreach(cell, source->identity)
		poll->relearning |= !weir_rows_column(RelationGetDescr(relation), lfirst(cell));
	if (poll->relearning)
	{
		source->identity = choose_identity(source, relation);
		poll->chunks = NIL;
	}
	load_seen(poll);
}

/* From text, which unlike a Datum is the same after a restore or an upgrade. */
static uint64
hash_row(const Poll *poll, HeapTuple row)
{
	uint64 hash = 0;

	for (int i = 0; i < list_length(poll->source->identity); i++)
	{
		bool isnull;
		Datum value = heap_getattr(row, i + 1, poll->desc, &isnull);
		const char *text = isnull ? "" : OutputFunctionCall(&poll->outputs[i], value);

		hash = hash_bytes_extended((const unsigned char *) text, (int) strlen(text) + !isnull,
								   hash + 1);
	}
	return hash;
}

static bool
was_seen(const Poll *poll, uint64 hash)
{
	Seen *seen = seen_lookup(poll->seen, hash);

	if (!seen || seen->count == 0)
		return false;
	seen->count--;
	return true;
}

static Datum
cursor_of(const Poll *poll, HeapTuple row)
{
	bool isnull;

	return heap_getattr(row, 1, poll->desc, &isnull);
}

static int
compare_row(const Poll *poll, HeapTuple row, Datum value)
{
	return weir_cursor_compare(poll->cursor, cursor_of(poll, row), value);
}

/*
 * Whether the scan begins with a row that is alone at the newest value, as the
 * one taken there was.  If it differs, it has been updated.  This is the usual
 * case of a serial cursor, whose last row must not come again with each change.
 */
static bool
begins_with_same_row(const Poll *poll, HeapTuple *rows, int count)
{
	Datum newest;

	if (poll->cursor->overlap || poll->seen_rows != 1 || !poll->newest || count == 0)
		return false;
	newest = weir_cursor_parse(poll->cursor, poll->newest);
	return compare_row(poll, rows[0], newest) == 0 &&
		   (count == 1 || compare_row(poll, rows[1], newest) != 0);
}

/* Notes rows as taken, and moves the newest value up to them. */
static void
remember(Poll *poll, HeapTuple *rows, const uint64 *hashes, int count)
{
	const Cursor *cursor = poll->cursor;
	Datum last = cursor_of(poll, rows[count - 1]);
	SourceChunk *chunk = MemoryContextAllocZero(poll->context, sizeof(SourceChunk));
	int first = cursor->overlap ? 0 : count - 1;
	uint64 *stored;
	MemoryContext caller;

	while (first > 0 && compare_row(poll, rows[first - 1], last) == 0)
		first--;
	stored = MemoryContextAlloc(poll->context, (count - first) * sizeof(uint64));
	for (int i = first; i < count; i++)
		stored[i - first] = pg_hton64(hashes[i]);
	chunk->data = WEIR_SLICE(stored, (count - first) * sizeof(uint64));
	chunk->label = MemoryContextStrdup(poll->context, weir_cursor_format(cursor, last));

	/* Without overlap no row is older, and a remote server's collation need not be ours. */
	if (!cursor->overlap || !poll->newest ||
		weir_cursor_compare(cursor, last, weir_cursor_parse(cursor, poll->newest)) > 0)
		poll->newest = chunk->label;

	caller = MemoryContextSwitchTo(poll->context);
	poll->chunks = lappend(poll->chunks, chunk);
	MemoryContextSwitchTo(caller);
}

/* Takes those of the rows that are new, and returns whether there were any. */
static bool
take_rows(Poll *poll, HeapTuple *rows, int count, const char *taken_up_to)
{
	uint64 *hashes = palloc(count * sizeof(uint64));
	int unseen = 0;
	int first = 0;

	for (int i = 0; i < count; i++)
	{
		hashes[unseen] = hash_row(poll, rows[i]);
		if (!was_seen(poll, hashes[unseen]))
			rows[unseen++] = rows[i];
	}
	if (unseen == 0)
		return false;
	remember(poll, rows, hashes, unseen);

	if (taken_up_to)
	{
		Datum bound = weir_cursor_parse(poll->cursor, taken_up_to);

		while (first < unseen && compare_row(poll, rows[first], bound) <= 0)
			first++;
	}
	if (first < unseen)
		weir_rows_write(poll->source, poll->desc, rows + first, unseen - first);
	return first < unseen;
}

static Portal
open_scan(Poll *poll, Relation relation)
{
	const Cursor *cursor = poll->cursor;
	List *columns = add_shared_columns(list_copy(poll->source->identity), poll->source, relation);
	Oid type = cursor->type;
	Datum floor = poll->floor ? weir_cursor_parse(cursor, poll->floor) : (Datum) 0;
	Portal portal = SPI_cursor_open_with_args(
		NULL, weir_cursor_query(cursor, relation, columns, poll->floor != NULL),
		poll->floor ? 1 : 0, &type, &floor, NULL, true, CURSOR_OPT_NO_SCROLL);

	poll->desc = CreateTupleDescCopy(portal->tupDesc);
	poll->outputs = palloc(poll->desc->natts * sizeof(FmgrInfo));
	for (int i = 0; i < poll->desc->natts; i++)
	{
		Oid output;
		bool varlena;

		getTypeOutputInfo(TupleDescAttr(poll->desc, i)->atttypid, &output, &varlena);
		fmgr_info(output, &poll->outputs[i]);
	}
	return portal;
}

/* How many rows like these make a piece. */
static int
piece_rows(HeapTuple *rows, int count)
{
	Size bytes = 1;

	for (int i = 0; i < count; i++)
		bytes += rows[i]->t_len;
	return (int) Max(1, Min(SOURCE_PIECE_ROWS, count * SOURCE_PIECE_BYTES / bytes));
}

static TurnOutcome
scan(Poll *poll, Relation relation)
{
	TurnPace pace = {.began = GetCurrentTimestamp()};
	const char *taken_up_to = poll->relearning ? poll->newest : NULL;
	TurnOutcome outcome = TURN_DONE;
	int wanted = FIRST_FETCH_ROWS;
	MemoryContext piece_context;
	Portal portal;

	SPI_connect();
	piece_context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir polled rows", ALLOCSET_DEFAULT_SIZES);
	portal = open_scan(poll, relation);
	for (bool at_start = true; outcome == TURN_DONE && !portal->atEnd; at_start = false)
	{
		SPITupleTable *fetched;
		int count;
		int skip;

		SPI_cursor_fetch(portal, true, wanted);
		fetched = SPI_tuptable;
		count = (int) SPI_processed;
		wanted = piece_rows(fetched->vals, count);

		MemoryContextSwitchTo(piece_context);
		skip = at_start && begins_with_same_row(poll, fetched->vals, count);
		if (take_rows(poll, fetched->vals + skip, count - skip, taken_up_to) &&
			weir_turn_should_stop(&pace))
			outcome = TURN_MORE;
		MemoryContextReset(piece_context);
		SPI_freetuptable(fetched);
	}
	SPI_cursor_close(portal);
	SPI_finish();
	return outcome;
}

static void
raise_floor(Poll *poll)
{
	const Cursor *cursor = poll->cursor;
	char *floor;

	if (!cursor->overlap)
	{
		poll->floor = poll->newest;
		return;
	}

	/* A month or a day before a later time can be an earlier time. */
	floor = weir_cursor_look_back(cursor, poll->newest);
	if (floor && (!poll->floor || weir_cursor_compare(cursor, weir_cursor_parse(cursor, floor),
													  weir_cursor_parse(cursor, poll->floor)) > 0))
		poll->floor = floor;
}

static bool
is_below_floor(const Poll *poll, const SourceChunk *chunk)
{
	const Cursor *cursor = poll->cursor;
	int order;

	if (!poll->floor || !chunk->label)
		return false;
	order = weir_cursor_compare(cursor, weir_cursor_parse(cursor, chunk->label),
								weir_cursor_parse(cursor, poll->floor));
	return cursor->overlap ? order < 0 : order != 0;
}

static void
save_position(Poll *poll)
{
	Source *source = poll->source;
	int64 number = 0;
	int kept = 0;
	ListCell *cell;

	weir_turn_hold(source);
	raise_floor(poll);
	if (poll->relearning)
		weir_source_delete_chunks(source->id, 0, PG_INT64_MAX);
	foreach(cell, poll->chunks)
	{
		const SourceChunk *chunk = lfirst(cell);
		bool keep = !is_below_floor(poll, chunk);

		number = Max(number, chunk->number);
		if (keep && chunk->number == 0)
			weir_source_add_chunk(source->id, ++number, chunk->label, chunk->data);
		else if (!keep && chunk->number != 0)
			weir_source_delete_chunks(source->id, chunk->number, chunk->number);
		kept += keep;
	}
	source->position = list_make2(psprintf("%d", kept), poll->newest);
	if (poll->floor)
		source->position = lappend(source->position, poll->floor);
}

TurnOutcome
weir_poll_turn(Source *source, void *arg)
{
	Relation relation = try_relation_open(source->relation, AccessShareLock);
	Source *latest = weir_source_read(source->id);
	Poll poll = {.source = source, .context = CurrentMemoryContext};
	TurnOutcome outcome;
	int stored;

	/* A column may have been renamed, or the relation dropped, until the lock was had. */
	if (!latest)
		return TURN_GONE;
	if (!relation)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the polled relation does not exist"));
	*source = *latest;

	poll.cursor = weir_cursor_create(source, relation);
	load_position(&poll, relation);
	stored = list_length(poll.chunks);
	outcome = scan(&poll, relation);
	if (list_length(poll.chunks) > stored)
		save_position(&poll);
	relation_close(relation, NoLock);
	return outcome;
}
