/*
 * block.h
 *		Records in the order of weir_record_order(), as one row of a run.
 *
 * A block is a head and some chunks of records.  The seal covers the head, and
 * the head has a checksum for each chunk.  So a lookup checks and parses half a
 * kilobyte, and not the page.
 */
#ifndef WEIR_STATE_BLOCK_H
#define WEIR_STATE_BLOCK_H

#include "state/record.h"

#define WEIR_BLOCK_CHUNKS 16

typedef struct BlockChunk
{
	uint32 last_hash;
	uint32 end; /* from the start of the block */
	uint32 checksum;
} BlockChunk;

typedef struct BlockHead
{
	char seal[WEIR_SEAL_BYTES];
	uint32 first_hash;
	uint32 nchunks;
	BlockChunk chunks[WEIR_BLOCK_CHUNKS];
} BlockHead;

typedef struct BlockWriter
{
	BlockHead head;
	StringInfoData bytes; /* room for a varlena header and the head, and then the records */
	int chunk_start;
	int nrecords;
} BlockWriter;

typedef struct BlockReader
{
	const BlockHead *head;
	uint32 next_chunk;
	Slice rest; /* of the chunk before that */
} BlockReader;

extern void weir_block_begin(BlockWriter *writer);

/* False if the block would outgrow most_bytes.  An empty one takes any record. */
extern bool weir_block_add(BlockWriter *writer, const Record *record, int most_bytes);

/* The block must have a record.  The result lasts until the writer begins again. */
extern bytea *weir_block_finish(BlockWriter *writer, int64 place);

/* The bytes are aligned for an int, and must outlast the reader and its records. */
extern void weir_block_open(BlockReader *reader, Slice bytes, int64 place);

/* Before the first record is read: skips the chunks that have only lesser hashes. */
extern void weir_block_skip(BlockReader *reader, uint32 hash);
extern bool weir_block_next(BlockReader *reader, Record *record);

#endif
