/*
 * run.c
 *		One run: records in the order of their hashes, as blocks in weir_internal.runs.
 *
 * Blocks are numbered without gaps, and hashes are spread evenly, so the block of
 * a hash is found by interpolation.  The table's index is needed only for the
 * first look at a block.  After that the guide has its TID, and a lookup costs one
 * buffer.  That TID needs no snapshot: only this store's steps delete its blocks,
 * and all its memory is discarded when one of them aborts.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "catalog/table.h"
#include "compat.h"
#include "shared/memory.h"
#include "shared/shared.h"
#include "state/recycle.h"
#include "state/run.h"

#define RUNS_TABLE "runs"
#define RUNS_COLUMNS 4

#define MIN_GUIDE_BLOCKS 16

#define CACHE_LINE_BYTES 64

/* On either side of where a record should be. */
#define WARM_BYTES 512

/* With fewer bits for a record, a filter is not worth its memory. */
#define MOST_FILTER_BITS 10
#define LEAST_FILTER_BITS 1
#define MOST_FILTER_PROBES 4

/* Hashes that are not even, as where all keys hash alike, are then left to bisection. */
#define INTERPOLATIONS 6

typedef struct BlockPlace
{
	uint32 first_hash;
	uint32 last_hash;
	ItemPointerData tid; /* invalid while the block is unknown */
	uint16 bytes;		 /* 0 if it is larger than a page */
} BlockPlace;

/* A block that can be read until it is released. */
typedef struct HeldBlock
{
	Buffer buffer;
	bytea *detoasted; /* or NULL */
	Slice bytes;
	BlockReader reader;
} HeldBlock;

static Recycler recycler;

static Relation
table_of(RunAccess *access)
{
	if (unlikely(access->table == NULL))
	{
		ResourceOwner caller = CurrentResourceOwner;

		/* If this fails, the abort puts the owner right. */
		CurrentResourceOwner = access->owner;
		access->table = weir_table_open(RUNS_TABLE, RowExclusiveLock);
		CurrentResourceOwner = caller;
	}
	return access->table;
}

void
weir_run_access_end(RunAccess *access)
{
	ResourceOwner caller = CurrentResourceOwner;

	if (access->table == NULL)
		return;
	CurrentResourceOwner = access->owner;
	table_close(access->table, NoLock);
	CurrentResourceOwner = caller;
	access->table = NULL;
}

static inline int64
seal_place(const Run *run, int64 block)
{
	return (int64) ((uint64) run->number << 32 ^ (uint64) block);
}

static inline bool
has_guide(const Run *run)
{
	return DsaPointerIsValid(run->guide.blocks);
}

static inline BlockPlace *
places_of(const Run *run)
{
	return dsa_get_address(weir_memory_area(), run->guide.blocks);
}

/* All of a hash's bits are in one word, so that a test is one cache miss. */
static inline uint64
filter_bits(const RunGuide *guide, uint32 hash)
{
	uint64 mixed = hash * UINT64CONST(0x9E3779B97F4A7C15);
	uint64 bits = 0;

	for (int i = 0; i < guide->filter_probes; i++)
		bits |= UINT64CONST(1) << (mixed >> (58 - 6 * i) & 63);
	return bits;
}

static inline uint32
filter_word(const RunGuide *guide, uint32 hash)
{
	return (uint32) ((uint64) hash * guide->filter_words >> 32);
}

/* The block that would have the hash must be known. */
static inline bool
filter_excludes(const RunGuide *guide, uint32 hash)
{
	const uint64 *words;
	uint64 bits;

	if (guide->filter_words == 0)
		return false;
	words = dsa_get_address(weir_memory_area(), guide->filter);
	bits = filter_bits(guide, hash);
	return (words[filter_word(guide, hash)] & bits) != bits;
}

void
weir_run_warm(const Run *run, const uint32 *hashes, int count)
{
	const uint64 *words = dsa_get_address(weir_memory_area(), run->guide.filter);

	for (int i = 0; words != NULL && i < count; i++)
		if (hashes[i] >= run->from && hashes[i] < run->upto)
			__builtin_prefetch(&words[filter_word(&run->guide, hashes[i])]);
}

static void
filter_add(const RunGuide *guide, uint32 hash)
{
	uint64 *words = dsa_get_address(weir_memory_area(), guide->filter);

	if (words != NULL)
		words[filter_word(guide, hash)] |= filter_bits(guide, hash);
}

static void
grow_guide(GuideTotals *guides, Run *run, int64 capacity)
{
	RunGuide *guide = &run->guide;
	dsa_pointer old = guide->blocks;

	guide->blocks = weir_memory_allocate(capacity * sizeof(BlockPlace), DSA_ALLOC_ZERO);
	if (DsaPointerIsValid(old))
	{
		memcpy(places_of(run), dsa_get_address(weir_memory_area(), old),
			   guide->capacity * sizeof(BlockPlace));
		dsa_free(weir_memory_area(), old);
	}
	guides->bytes += (capacity - guide->capacity) * (int64) sizeof(BlockPlace);
	guide->capacity = (int32) capacity;
}

/*
 * A filter takes a third at most of what the others have left of the budget.  So
 * the small runs, which mostly do not have a key, get all the bits that they want.
 */
void
weir_run_begin_guide(RunAccess *access, Run *run, int64 expected_records)
{
	GuideTotals *guides = access->guides;
	RunGuide *guide = &run->guide;
	int64 records = Max(expected_records, 64);
	int64 bits = Min(records * MOST_FILTER_BITS,
					 (access->filter_budget_bytes - guides->filter_bytes) / 3 * 8);
	int64 words = Min(bits / 64, PG_INT32_MAX);

	Assert(!has_guide(run));
	grow_guide(guides, run, Max(run->end_block, MIN_GUIDE_BLOCKS));
	guide->unknown = (int32) (run->end_block - run->first_block);
	if (bits < records * LEAST_FILTER_BITS)
		return;
	guide->filter = weir_memory_allocate(words * sizeof(uint64), DSA_ALLOC_ZERO);
	guide->filter_words = (uint32) words;
	guide->filter_probes = (int32) Min((bits / records + 1) / 2, MOST_FILTER_PROBES);
	guides->bytes += words * (int64) sizeof(uint64);
	guides->filter_bytes += words * (int64) sizeof(uint64);
}

void
weir_run_forget_guide(GuideTotals *guides, Run *run)
{
	RunGuide *guide = &run->guide;
	int64 filter_bytes = guide->filter_words * (int64) sizeof(uint64);

	if (DsaPointerIsValid(guide->blocks))
		dsa_free(weir_memory_area(), guide->blocks);
	if (DsaPointerIsValid(guide->filter))
		dsa_free(weir_memory_area(), guide->filter);
	guides->bytes -= filter_bytes + guide->capacity * (int64) sizeof(BlockPlace);
	guides->filter_bytes -= filter_bytes;
	*guide = (RunGuide){0};
}

static pg_noinline void
block_is_missing(const Run *run, int64 block)
{
	weir_record_missing(psprintf("Block " INT64_FORMAT " of its run " INT64_FORMAT " is missing.",
								 block, run->number));
}

static ItemPointerData
look_up_block(RunAccess *access, const Run *run, int64 block)
{
	ItemPointerData tid;
	KeyScan scan;
	HeapTuple tuple;

	weir_table_scan(&scan, table_of(access), NULL, 3, (int64[]){access->id, run->number, block},
					block);
	if ((tuple = weir_table_next(&scan)) == NULL)
		block_is_missing(run, block);
	tid = tuple->t_self;
	weir_table_end(&scan);
	return tid;
}

/*
 * The page's header, the block's head and the record would be three waits for
 * main memory, one after another.  A row that is alone on its page is at the end,
 * and the hash tells about where in it the record is, so ask for all at once.
 */
static pg_attribute_always_inline void
warm_page(Page page, const BlockPlace *place, uint32 hash)
{
	const char *end = (const char *) page + BLCKSZ;
	const char *start = end - place->bytes;
	const char *guess = start + sizeof(BlockHead) +
						(uint64) (hash - place->first_hash) * (place->bytes - sizeof(BlockHead)) /
							((uint64) (place->last_hash - place->first_hash) + 1);

	__builtin_prefetch(page);
	for (const char *at = start - CACHE_LINE_BYTES;
		 at < start + sizeof(BlockHead) + CACHE_LINE_BYTES; at += CACHE_LINE_BYTES)
		__builtin_prefetch(at);
	for (const char *at = Max(guess - WARM_BYTES, start); at < Min(guess + WARM_BYTES, end);
		 at += CACHE_LINE_BYTES)
		__builtin_prefetch(at);
}

/* False if the page has no such row. */
static inline bool
find_tuple(Buffer buffer, HeapTuple tuple)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber offset = ItemPointerGetOffsetNumber(&tuple->t_self);
	bool found;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	found = offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset));
	if (found)
	{
		tuple->t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
		tuple->t_len = ItemIdGetLength(PageGetItemId(page, offset));
	}

	/* The pin keeps the row in place. */
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return found;
}

/* Of the place, only the TID need be set.  If the rest is, hash is the one that will be sought. */
static void
hold_block(RunAccess *access, const Run *run, int64 block, const BlockPlace *place, uint32 hash,
		   HeldBlock *held)
{
	Relation table = table_of(access);
	HeapTupleData tuple = {.t_self = place->tid};
	Datum values[RUNS_COLUMNS];
	bool isnull[RUNS_COLUMNS];
	bytea *data;

	held->buffer = ReadBuffer(table, ItemPointerGetBlockNumber(&tuple.t_self));
	if (place->bytes > 0)
		warm_page(BufferGetPage(held->buffer), place, hash);

	/* Someone may have deleted the row by hand, and another may have taken its place. */
	if (!find_tuple(held->buffer, &tuple))
		block_is_missing(run, block);
	heap_deform_tuple(&tuple, RelationGetDescr(table), values, isnull);
	if (DatumGetInt64(values[0]) != access->id || DatumGetInt64(values[1]) != run->number ||
		DatumGetInt64(values[2]) != block)
		block_is_missing(run, block);

	data = DatumGetByteaP(values[3]);
	held->detoasted = (Pointer) data != DatumGetPointer(values[3]) ? data : NULL;
	held->bytes = weir_slice_varlena(data);
	weir_block_open(&held->reader, held->bytes, seal_place(run, block));
}

static void
release_block(HeldBlock *held)
{
	ReleaseBuffer(held->buffer);
	if (held->detoasted != NULL)
		pfree(held->detoasted);
}

static BlockPlace
describe_block(const BlockHead *head, ItemPointerData tid)
{
	const BlockChunk *last = &head->chunks[head->nchunks - 1];

	return (BlockPlace){head->first_hash, last->last_hash, tid,
						last->end <= WEIR_PAGE_DATA_BYTES + CACHE_LINE_BYTES ? last->end : 0};
}

/* Reads a block for its place, and enters it in the guide if there is one and that is allowed. */
static pg_noinline BlockPlace
learn_block(RunAccess *access, Run *run, int64 block)
{
	BlockPlace place = {.tid = look_up_block(access, run, block)};
	HeldBlock held;
	Record record;

	hold_block(access, run, block, &place, 0, &held);
	place = describe_block(held.reader.head, place.tid);
	if (has_guide(run) && !access->read_only)
	{
		while (run->guide.filter_words > 0 && weir_block_next(&held.reader, &record))
			filter_add(&run->guide, record.hash);
		places_of(run)[block] = place;
		run->guide.unknown--;
	}
	release_block(&held);
	return place;
}

/* places is NULL if the guide cannot be used. */
static inline BlockPlace
place_of(RunAccess *access, Run *run, const BlockPlace *places, int64 block)
{
	if (likely(places != NULL && ItemPointerIsValid(&places[block].tid)))
		return places[block];
	return learn_block(access, run, block);
}

/* The first block whose last hash is not below this one, or end_block. */
static int64
locate(RunAccess *access, Run *run, const BlockPlace *places, uint32 hash)
{
	int64 low = run->first_block;
	int64 high = run->end_block;
	int64 low_hash = run->from;
	int64 high_hash = run->upto;

	for (int tries = 0; low < high; tries++)
	{
		int64 guess = tries < INTERPOLATIONS
						  ? low + (hash - low_hash) * (high - low) / (high_hash - low_hash + 1)
						  : low + (high - low) / 2;
		BlockPlace place = place_of(access, run, places, guess);

		if (place.last_hash < hash)
		{
			low = guess + 1;
			low_hash = place.last_hash;
		}
		else if (place.first_hash < hash)
			return guess;
		else
		{
			high = guess;
			high_hash = place.first_hash;
		}
	}
	return low;
}

static Slice
copy_of(Slice bytes)
{
	return WEIR_SLICE(memcpy(palloc(bytes.len), bytes.data, bytes.len), bytes.len);
}

static RunAnswer
search_block(BlockReader *reader, const EntryKey *key, RunAnswer answer, Record *found)
{
	weir_block_skip(reader, key->hash);
	while (weir_block_next(reader, found) && found->hash <= key->hash)
	{
		if (found->hash != key->hash || found->space != key->space ||
			!weir_key_matches(key, found->key))
			continue;
		if (found->value.data != NULL)
		{
			found->key = copy_of(found->key);
			found->value = weir_record_copy_value(found);
			found->packed = false;
			return RUN_FOUND;
		}
		answer = RUN_DELETED;
	}
	return answer;
}

/* NULL if the run has no guide that is of use. */
static const BlockPlace *
consult_guide(RunAccess *access, Run *run)
{
	if (!has_guide(run) && !access->read_only)
		weir_run_begin_guide(access, run,
							 (int64) ((double) run->records * WEIR_HASH_END / (double) run->upto));
	return access->guides->filenode == weir_run_filenode(access) ? places_of(run) : NULL;
}

RunAnswer
weir_run_find(RunAccess *access, Run *run, const EntryKey *key, Record *found)
{
	RunAnswer answer = RUN_SILENT;
	const BlockPlace *places;

	Assert(key->hash >= run->from && key->hash < run->upto);
	if (run->guide.unknown == 0 && filter_excludes(&run->guide, key->hash))
		return RUN_SILENT;
	places = consult_guide(access, run);

	/* There is a second turn only if the records of one hash go on in the next block. */
	for (int64 block = locate(access, run, places, key->hash); block < run->end_block; block++)
	{
		BlockPlace place = place_of(access, run, places, block);
		HeldBlock held;

		if (place.first_hash > key->hash ||
			(places != NULL && ItemPointerIsValid(&places[block].tid) &&
			 filter_excludes(&run->guide, key->hash)))
			break;
		hold_block(access, run, block, &place, key->hash, &held);
		answer = search_block(&held.reader, key, answer, found);
		release_block(&held);
		if (answer == RUN_FOUND || place.last_hash > key->hash)
			break;
		CHECK_FOR_INTERRUPTS();
	}
	return answer;
}

Oid
weir_run_filenode(RunAccess *access)
{
	return table_of(access)->rd_rel->relfilenode;
}

void
weir_run_check(RunAccess *access, Run *run)
{
	if (run->first_block < run->end_block)
		look_up_block(access, run, run->end_block - 1);
}

void
weir_run_read(RunReader *reader, RunAccess *access, Run *run)
{
	*reader = (RunReader){access, run, run->first_block};
}

/* A merge reads many runs at once, and so keeps a copy of each block rather than a pin. */
static void
copy_block(RunReader *reader)
{
	Run *run = reader->run;
	BlockPlace place = {.tid = look_up_block(reader->access, run, reader->block)};
	HeldBlock held;

	hold_block(reader->access, run, reader->block, &place, 0, &held);
	reader->copy = (char *) copy_of(held.bytes).data;
	reader->reader = (BlockReader){(const BlockHead *) reader->copy};
	release_block(&held);
	weir_block_skip(&reader->reader, (uint32) run->from);
}

bool
weir_run_next(RunReader *reader, Record *record)
{
	while (reader->block < reader->run->end_block)
	{
		if (reader->copy == NULL)
			copy_block(reader);
		while (weir_block_next(&reader->reader, record))
			if (record->hash >= reader->run->from)
				return true;
		pfree(reader->copy);
		reader->copy = NULL;
		reader->block++;
	}
	return false;
}

void
weir_run_write(RunWriter *writer, RunAccess *access, Run *run, bool packs)
{
	*writer = (RunWriter){access, run, CatalogOpenIndexes(table_of(access)), .packs = packs};
	weir_block_begin(&writer->block);
	weir_recycler_run(&recycler, access->table);
}

static void
write_block(RunWriter *writer)
{
	RunAccess *access = writer->access;
	Run *run = writer->run;
	const BlockHead *head = &writer->block.head;
	bytea *data = weir_block_finish(&writer->block, seal_place(run, run->end_block));
	Datum values[RUNS_COLUMNS] = {Int64GetDatum(access->id), Int64GetDatum(run->number),
								  Int64GetDatum(run->end_block), PointerGetDatum(data)};
	bool isnull[RUNS_COLUMNS] = {0};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(access->table), values, isnull);

	CHECK_FOR_INTERRUPTS();
	CatalogTupleInsertWithInfo(access->table, tuple, writer->indexes);
	weir_wake_wal_writer();
	if (has_guide(run))
	{
		if (run->end_block == run->guide.capacity)
			grow_guide(access->guides, run, run->end_block + run->end_block / 2);
		places_of(run)[run->end_block] = describe_block(head, tuple->t_self);
	}
	run->end_block++;
	run->records += writer->block.nrecords;
	run->bytes += VARSIZE(data);
	heap_freetuple(tuple);
	weir_block_begin(&writer->block);
}

void
weir_run_add(RunWriter *writer, const Record *record)
{
	Run *run = writer->run;
	int len = weir_record_value_len(record);
	Record packed;

	if (len >= WEIR_PACKED_LEAST_BYTES && writer->packs)
	{
		packed = weir_packer_pack(&writer->packer, record);
		record = &packed;
	}
	while (!weir_block_add(&writer->block, record, WEIR_PAGE_DATA_BYTES))
		write_block(writer);
	run->bytes += len - record->value.len;
	run->widest_bytes = Max(run->widest_bytes, len);
	filter_add(&run->guide, record->hash);
}

void
weir_run_finish(RunWriter *writer)
{
	if (writer->block.nrecords > 0)
		write_block(writer);
	CatalogCloseIndexes(writer->indexes);

	/* This step may look the blocks up, or merge them. */
	CommandCounterIncrement();
}

void
weir_run_cut(RunAccess *access, Run *run, int64 first_block)
{
	if (first_block == run->first_block)
		return;
	weir_recycler_delete(&recycler, table_of(access), 3,
						 (int64[]){access->id, run->number, run->first_block}, first_block - 1);
	for (; run->first_block < first_block; run->first_block++)
		if (has_guide(run) && !ItemPointerIsValid(&places_of(run)[run->first_block].tid))
			run->guide.unknown--;
}

void
weir_run_drop_all(int64 id)
{
	weir_table_delete(RUNS_TABLE, 1, &id, id);
}
