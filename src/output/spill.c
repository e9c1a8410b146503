/*
 * spill.c
 *		Nets more changes than fit in memory, in temporary files.
 *
 * A step may not write early what it holds.  While it loads a million orders and
 * then their lines, each order is for a while one without lines, and no trigger
 * or sink must hear of that.  So the rows wait here, and up to three sorts do
 * for them what a ChangeSet does in memory:
 *
 *	by key		sums the counts of each row, and drops it if they cancel;
 *	by group	gives a row that went the place of its successor;
 *	by place	restores the order, with the plain deletions in front.
 *
 * A row that came is a "bystander" if none went that has its key or its group.  It
 * stays out of the sorts, and is merged back in by its place.  So a large load that
 * revises a few of its rows sorts only those.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "operator/operator.h"
#include "output/spill.h"

/* Of the rows that went from one group, so many bytes wait for a successor. */
#define UNPAIRED_BYTES (1024 * 1024)

/* The Bloom filter of rows that went takes 2 MB, which suits a million. */
#define FILTER_WORDS (256 * 1024)

enum
{
	COLUMN_HASH,
	COLUMN_TIME,
	COLUMN_COUNT,
	COLUMN_WENT,
	COLUMN_CAME,
	COLUMN_GROUP, /* equal for a row and its successor */
	COLUMN_PLACE, /* in order of appearance; below 0 for a deletion */
	COLUMN_IMAGE,
	NCOLUMNS
};

typedef struct SpilledRow
{
	int64 numbers[COLUMN_IMAGE];
	bytea *image;
} SpilledRow;

/* Heads are filed apart from images, so that a pass reads only the images that it needs. */
typedef struct FiledHead
{
	int64 numbers[COLUMN_IMAGE];
	int64 image_len;
} FiledHead;

/* One of the two sequences that are merged. */
typedef struct SpillLane
{
	SpilledRow row;
	bool has_row; /* which has not been given out yet */
	bool ended;
} SpillLane;

/* Every row is tested up to four times, so a test is one word and needs no hashing. */
typedef struct Filter
{
	uint64 *words; /* NULL if it is empty */
	uint32 nwords;
	int64 count;
} Filter;

struct Spill
{
	MemoryContext context;
	Pairing pairing;
	TupleDesc desc;
	TupleTableSlot *in;
	TupleTableSlot *out;
	int64 count;
	Filter went; /* of the rows that went: their keys' hashes and their groups */

	/* All rows. */
	BufFile *heads;
	BufFile *images;
	int64 unread;		  /* rows, in the present pass */
	StringInfoData image; /* the last that was read, as a bytea */

	Tuplesortstate *sorted; /* all but bystanders, once they are being read */
	bool is_being_read;
	SpillLane bystanders;
	SpillLane netted;
};

Spill *
weir_spill_begin(Pairing pairing, MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(parent, "weir spill", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Spill *spill = palloc0(sizeof(Spill));

	spill->context = context;
	spill->pairing = pairing;
	spill->desc = CreateTemplateTupleDesc(NCOLUMNS);
	for (int i = 0; i < NCOLUMNS; i++)
		TupleDescInitEntry(spill->desc, i + 1, NULL, i == COLUMN_IMAGE ? BYTEAOID : INT8OID, -1, 0);
	spill->in = MakeSingleTupleTableSlot(spill->desc, &TTSOpsVirtual);
	spill->out = MakeSingleTupleTableSlot(spill->desc, &TTSOpsMinimalTuple);
	spill->heads = BufFileCreateTemp(false);
	spill->images = BufFileCreateTemp(false);
	initStringInfo(&spill->image);
	MemoryContextSwitchTo(caller);
	return spill;
}

static TupleTableSlot *
to_slot(Spill *spill, const SpilledRow *row)
{
	TupleTableSlot *slot = ExecClearTuple(spill->in);

	for (int i = 0; i < COLUMN_IMAGE; i++)
		slot->tts_values[i] = Int64GetDatum(row->numbers[i]);
	slot->tts_values[COLUMN_IMAGE] = PointerGetDatum(row->image);
	memset(slot->tts_isnull, false, NCOLUMNS);
	return ExecStoreVirtualTuple(slot);
}

/* The hash's low half chooses the word, and its high half these. */
static inline uint64
filter_bits(uint64 hash)
{
	uint64 bits = 0;

	for (int i = 0; i < 4; i++)
		bits |= UINT64CONST(1) << (hash >> (32 + 6 * i) & 63);
	return bits;
}

static void
filter_add(Filter *filter, uint64 hash)
{
	filter->words[hash & (filter->nwords - 1)] |= filter_bits(hash);
	filter->count++;
}

static inline bool
filter_lacks(const Filter *filter, uint64 hash)
{
	return (~filter->words[hash & (filter->nwords - 1)] & filter_bits(hash)) != 0;
}

/* Folds it in half while a word is left for each hash, so that it may fit the processor's cache. */
static void
shrink_filter(Filter *filter)
{
	while (filter->nwords / 2 >= filter->count)
	{
		filter->nwords /= 2;
		for (uint32 i = 0; i < filter->nwords; i++)
			filter->words[i] |= filter->words[filter->nwords + i];
	}
}

static void
note_went(Spill *spill, const int64 *numbers)
{
	if (spill->went.words == NULL)
		spill->went = (Filter){
			MemoryContextAllocZero(spill->context, FILTER_WORDS * sizeof(uint64)), FILTER_WORDS};
	filter_add(&spill->went, numbers[COLUMN_HASH]);
	if (spill->pairing == PAIR_BY_IDENTITY)
		filter_add(&spill->went, numbers[COLUMN_WENT]);
}

/* May be false of one that is, which costs only time. */
static bool
is_bystander(const Spill *spill, const int64 *numbers)
{
	return spill->went.count == 0 || (filter_lacks(&spill->went, numbers[COLUMN_HASH]) &&
									  (spill->pairing != PAIR_BY_IDENTITY ||
									   filter_lacks(&spill->went, numbers[COLUMN_CAME])));
}

void
weir_spill_add(Spill *spill, const NetRow *first)
{
	for (const NetRow *row = first; row != NULL; row = row->next)
	{
		FiledHead head;

		if (row->count == 0)
			continue;
		head = (FiledHead){{[COLUMN_HASH] = (int64) row->key.hash,
							[COLUMN_TIME] = row->key.time,
							[COLUMN_COUNT] = row->count,
							[COLUMN_WENT] = (int64) row->identity[WENT],
							[COLUMN_CAME] = (int64) row->identity[CAME],
							[COLUMN_PLACE] = spill->count++},
						   row->image.len};
		BufFileWrite(spill->heads, &head, sizeof(head));
		BufFileWrite(spill->images, unconstify(char *, row->image.data), row->image.len);
		if (row->count < 0)
			note_went(spill, head.numbers);
	}
}

static void
from_slot(TupleTableSlot *slot, SpilledRow *row)
{
	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(slot);
	for (int i = 0; i < COLUMN_IMAGE; i++)
		row->numbers[i] = DatumGetInt64(slot->tts_values[i]);
	row->image = (bytea *) DatumGetPointer(slot->tts_values[COLUMN_IMAGE]);
}

/* In both of these, the image lasts until the next call. */
static bool
read_row(Spill *spill, SpilledRow *row)
{
	if (spill->sorted == NULL ||
		!tuplesort_gettupleslot(spill->sorted, true, false, spill->out, NULL))
		return false;
	from_slot(spill->out, row);
	return true;
}

static void
require_file(bool is_sound)
{
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read the changes of a continuous view from a temporary file"));
}

static void
rewind_files(Spill *spill)
{
	require_file(BufFileSeek(spill->heads, 0, 0, SEEK_SET) == 0 &&
				 BufFileSeek(spill->images, 0, 0, SEEK_SET) == 0);
	spill->unread = spill->count;
}

static bytea *
read_image(Spill *spill, int64 skipped_bytes, int len)
{
	StringInfo image = &spill->image;

	require_file(skipped_bytes == 0 || BufFileSeek(spill->images, 0, skipped_bytes, SEEK_CUR) == 0);
	enlargeStringInfo(image, VARHDRSZ + len);
	SET_VARSIZE(image->data, VARHDRSZ + len);
	require_file(BufFileRead(spill->images, VARDATA(image->data), len) == (size_t) len);
	return (bytea *) image->data;
}

/* The next row that is a bystander, or the next that is not. */
static bool
read_unsorted(Spill *spill, bool bystander, SpilledRow *row)
{
	int64 skipped_bytes = 0;
	FiledHead head;

	while (spill->unread > 0)
	{
		CHECK_FOR_INTERRUPTS();
		require_file(BufFileRead(spill->heads, &head, sizeof(head)) == sizeof(head));
		spill->unread--;
		if (is_bystander(spill, head.numbers) == bystander)
		{
			memcpy(row->numbers, head.numbers, sizeof(head.numbers));
			row->image = read_image(spill, skipped_bytes, (int) head.image_len);
			return true;
		}
		skipped_bytes += head.image_len;
	}
	return false;
}

static SpilledRow *
copy_row(const SpilledRow *row)
{
	SpilledRow *copy = palloc(sizeof(SpilledRow) + VARSIZE_ANY(row->image));

	*copy = *row;
	copy->image = memcpy(copy + 1, row->image, VARSIZE_ANY(row->image));
	return copy;
}

static void
release_sort(Spill *spill)
{
	ExecClearTuple(spill->out);
	if (spill->sorted != NULL)
		tuplesort_end(spill->sorted);
}

/* Reads all rows, and puts those that are to stay into a sort. */
typedef void (*Pass)(Spill *spill, Tuplesortstate *into);

static void
sort_by(Spill *spill, Pass pass, int first_column, int second_column)
{
	AttrNumber keys[] = {first_column + 1, second_column + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *into =
		tuplesort_begin_heap(spill->desc, lengthof(keys), keys, operators, collations, nulls_first,
							 WEIR_HELD_BYTES / 1024, NULL, TUPLESORT_NONE);

	pass(spill, into);
	release_sort(spill);
	tuplesort_performsort(into);
	spill->sorted = into;
}

static void
take_all_but_bystanders(Spill *spill, Tuplesortstate *into)
{
	SpilledRow row;

	rewind_files(spill);
	while (read_unsorted(spill, false, &row))
		tuplesort_puttupleslot(into, to_slot(spill, &row));
}

/* Frees the row.  One that went is a deletion until it is paired. */
static void
put_sum(Spill *spill, Tuplesortstate *into, SpilledRow *sum)
{
	int64 *numbers = sum->numbers;
	bool went = numbers[COLUMN_COUNT] < 0;

	numbers[COLUMN_GROUP] = spill->pairing != PAIR_BY_IDENTITY ? numbers[COLUMN_HASH]
							: went							   ? numbers[COLUMN_WENT]
															   : numbers[COLUMN_CAME];
	if (went)
		numbers[COLUMN_PLACE] -= spill->count;
	if (numbers[COLUMN_COUNT] != 0)
		tuplesort_puttupleslot(into, to_slot(spill, sum));
	pfree(sum);
}

/* The rows come by key. */
static void
sum_counts(Spill *spill, Tuplesortstate *into)
{
	SpilledRow row;
	bool more = read_row(spill, &row);

	while (more)
	{
		SpilledRow *sum = copy_row(&row);
		int64 *numbers = sum->numbers;

		while ((more = read_row(spill, &row)) && row.numbers[COLUMN_HASH] == numbers[COLUMN_HASH] &&
			   row.numbers[COLUMN_TIME] == numbers[COLUMN_TIME])
		{
			int identity = row.numbers[COLUMN_COUNT] < 0 ? COLUMN_WENT : COLUMN_CAME;

			numbers[COLUMN_COUNT] += row.numbers[COLUMN_COUNT];
			numbers[COLUMN_PLACE] = Min(numbers[COLUMN_PLACE], row.numbers[COLUMN_PLACE]);
			numbers[identity] = row.numbers[identity];
		}
		put_sum(spill, into, sum);
	}
}

/* The rows come by group, and within it those that went come first. */
static void
pair_rows(Spill *spill, Tuplesortstate *into)
{
	SpilledRow row;
	bool more = read_row(spill, &row);

	while (more)
	{
		int64 group = row.numbers[COLUMN_GROUP];
		List *went = NIL;
		Size bytes = 0;
		int paired = 0;
		ListCell *cell;

		for (; more && row.numbers[COLUMN_GROUP] == group; more = read_row(spill, &row))
		{
			if (row.numbers[COLUMN_COUNT] < 0 && bytes < UNPAIRED_BYTES)
			{
				went = lappend(went, copy_row(&row));
				bytes += GetMemoryChunkSpace(llast(went));
				continue;
			}
			if (row.numbers[COLUMN_COUNT] > 0 && paired < list_length(went))
				((SpilledRow *) list_nth(went, paired++))->numbers[COLUMN_PLACE] =
					row.numbers[COLUMN_PLACE];
			tuplesort_puttupleslot(into, to_slot(spill, &row));
		}
		foreach(cell, went)
			tuplesort_puttupleslot(into, to_slot(spill, lfirst(cell)));
		list_free_deep(went);
	}
}

static void
net_rows(Spill *spill)
{
	shrink_filter(&spill->went);
	sort_by(spill, take_all_but_bystanders, COLUMN_HASH, COLUMN_TIME);
	if (spill->pairing == PAIR_NONE)
		sort_by(spill, sum_counts, COLUMN_PLACE, COLUMN_COUNT);
	else
	{
		sort_by(spill, sum_counts, COLUMN_GROUP, COLUMN_COUNT);
		sort_by(spill, pair_rows, COLUMN_PLACE, COLUMN_COUNT);
	}
}

/* The lane whose row has the first place, or NULL at the end. */
static SpillLane *
next_lane(Spill *spill)
{
	SpillLane *bystanders = &spill->bystanders;
	SpillLane *netted = &spill->netted;

	if (!bystanders->has_row && !bystanders->ended)
		bystanders->ended = !(bystanders->has_row = read_unsorted(spill, true, &bystanders->row));
	if (!netted->has_row && !netted->ended)
		netted->ended = !(netted->has_row = read_row(spill, &netted->row));
	if (netted->ended)
		return bystanders->ended ? NULL : bystanders;
	return !bystanders->ended &&
				   bystanders->row.numbers[COLUMN_PLACE] < netted->row.numbers[COLUMN_PLACE]
			   ? bystanders
			   : netted;
}

bool
weir_spill_next(Spill *spill, NetRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(spill->context);
	const int64 *numbers;
	SpillLane *lane;

	if (!spill->is_being_read)
	{
		if (spill->went.count > 0)
			net_rows(spill);
		rewind_files(spill);
		spill->is_being_read = true;
	}
	lane = next_lane(spill);
	MemoryContextSwitchTo(caller);
	if (lane == NULL)
		return false;
	lane->has_row = false;
	numbers = lane->row.numbers;
	*row = (NetRow){
		.key = {numbers[COLUMN_TIME], (uint64) numbers[COLUMN_HASH]},
		.image = weir_slice_varlena(lane->row.image),
		.count = numbers[COLUMN_COUNT],
		.identity = {
			[WENT] = (uint64) numbers[COLUMN_WENT], [CAME] = (uint64) numbers[COLUMN_CAME]}};
	return true;
}

void
weir_spill_end(Spill *spill)
{
	release_sort(spill);
	BufFileClose(spill->heads);
	BufFileClose(spill->images);
	MemoryContextDelete(spill->context);
}
