/*
 * run.h
 *		One run: records in the order of their hashes, as blocks in weir_internal.runs.
 *
 * A run is written from its least hash to its greatest, over many steps.  When
 * it is merged into another, it is deleted in the same direction.  No block is
 * ever changed.
 */
#ifndef WEIR_STATE_RUN_H
#define WEIR_STATE_RUN_H

#include "catalog/indexing.h"
#include "utils/resowner.h"

#include "state/block.h"
#include "state/entries.h"
#include "state/packing.h"

/* One more than the greatest hash. */
#define WEIR_HASH_END (INT64CONST(1) << 32)

/*
 * What helps to find a record: where each block is, and a Bloom filter.  A block
 * is entered when it is written or first read, so a restart reads none for this.
 */
typedef struct RunGuide
{
	dsa_pointer blocks; /* invalid if there is no guide */
	dsa_pointer filter;
	int32 capacity; /* of blocks */
	int32 unknown;	/* blocks that have not been entered */
	uint32 filter_words;
	int32 filter_probes;
} RunGuide;

/* In shared memory.  All but the guide is stored with each step. */
typedef struct Run
{
	int64 number;
	int64 from; /* it answers for the hashes from this one up to, and without, the next */
	int64 upto;
	int64 first_block; /* the same for the blocks that it has */
	int64 end_block;
	int64 absorbs; /* while upto is short of the end: so many runs before it are merged into it */

	/* Of all that has been written to it, as if nothing were packed. */
	int64 records;
	int64 bytes;
	int64 widest_bytes;

	RunGuide guide;
} Run;

/* Of all the guides of a store; in shared memory. */
typedef struct GuideTotals
{
	int64 bytes;
	int64 filter_bytes;
	Oid filenode; /* of the table, when the places of blocks were noted */
} GuideTotals;

/* One process's way to a store's runs, for one step. */
typedef struct RunAccess
{
	int64 id;
	GuideTotals *guides;
	int64 filter_budget_bytes;
	bool read_only; /* change nothing in shared memory */

	/* The table is opened when it is first needed, which may be in a subtransaction. */
	ResourceOwner owner;
	Relation table;
} RunAccess;

typedef struct RunReader
{
	RunAccess *access;
	Run *run;
	int64 block; /* that has the record last read; end_block after the last */
	char *copy;
	BlockReader reader;
} RunReader;

typedef struct RunWriter
{
	RunAccess *access;
	Run *run;
	CatalogIndexState indexes;
	BlockWriter block;
	bool packs;
	Packer packer;
} RunWriter;

typedef enum RunAnswer
{
	RUN_SILENT, /* ask an older one */
	RUN_DELETED,
	RUN_FOUND
} RunAnswer;

extern void weir_run_access_end(RunAccess *access);

/* Changes when the table is rewritten.  Whoever may change guides must then forget them. */
extern Oid weir_run_filenode(RunAccess *access);

/*
 * Among equal keys a value beats a tombstone, as in weir_entries_find().  What is
 * found is a copy in the current context, and its value is aligned.
 */
extern RunAnswer weir_run_find(RunAccess *access, Run *run, const EntryKey *key, Record *found);

/* Asks the processor for the filter's words for these hashes. */
extern void weir_run_warm(const Run *run, const uint32 *hashes, int count);

/* Gives a run that has no blocks yet a guide, which its writer then keeps complete. */
extern void weir_run_begin_guide(RunAccess *access, Run *run, int64 expected_records);
extern void weir_run_forget_guide(GuideTotals *guides, Run *run);

/* Fails unless its last block is there. */
extern void weir_run_check(RunAccess *access, Run *run);

/* Reads the records that the run answers for.  Each lasts until the next, and may be packed. */
extern void weir_run_read(RunReader *reader, RunAccess *access, Run *run);
extern bool weir_run_next(RunReader *reader, Record *record);

/* Adds blocks to the run's end.  The caller moves run->upto. */
extern void weir_run_write(RunWriter *writer, RunAccess *access, Run *run, bool packs);
extern void weir_run_add(RunWriter *writer, const Record *record);
extern void weir_run_finish(RunWriter *writer);

/* Deletes the blocks before that one.  The caller moves run->from. */
extern void weir_run_cut(RunAccess *access, Run *run, int64 first_block);

/* Deletes all runs of a store. */
extern void weir_run_drop_all(int64 id);

#endif
