/*
 * block.c
 *		Records in order, as one row of a run.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "compat.h"
#include "state/block.h"

/* A chunk ends with the record that takes it to this size.  The last may be of any. */
#define CHUNK_BYTES (BLCKSZ / WEIR_BLOCK_CHUNKS)

static uint32
checksum_of(const char *data, int len)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, data, len);
	FIN_CRC32C(checksum);
	return checksum;
}

/* A new writer is all zeros. */
void
weir_block_begin(BlockWriter *writer)
{
	if (writer->bytes.data == NULL)
		initStringInfo(&writer->bytes);
	memset(&writer->head, 0, sizeof(BlockHead));
	writer->bytes.len = VARHDRSZ + sizeof(BlockHead);
	writer->nrecords = 0;
}

bool
weir_block_add(BlockWriter *writer, const Record *record, int most_bytes)
{
	BlockHead *head = &writer->head;
	StringInfo bytes = &writer->bytes;
	int start = bytes->len;
	BlockChunk *chunk;

	/* The record's own header is left out here, and allowed for by the caller's margin. */
	if (writer->nrecords == 0)
		head->first_hash = record->hash;
	else if ((int64) start + record->key.len + record->value.len > most_bytes)
		return false;
	if (writer->nrecords == 0 ||
		(start - writer->chunk_start >= CHUNK_BYTES && head->nchunks < WEIR_BLOCK_CHUNKS))
	{
		writer->chunk_start = start;
		head->nchunks++;
	}
	weir_record_write(record, bytes);
	chunk = &head->chunks[head->nchunks - 1];
	chunk->last_hash = record->hash;
	chunk->end = bytes->len - VARHDRSZ;
	writer->nrecords++;
	return true;
}

static inline uint32
chunk_start(const BlockHead *head, uint32 chunk)
{
	return chunk > 0 ? head->chunks[chunk - 1].end : (uint32) sizeof(BlockHead);
}

bytea *
weir_block_finish(BlockWriter *writer, int64 place)
{
	BlockHead *head = &writer->head;
	char *block = VARDATA(writer->bytes.data);

	Assert(writer->nrecords > 0);
	for (uint32 i = 0; i < head->nchunks; i++)
		head->chunks[i].checksum = checksum_of(block + chunk_start(head, i),
											   (int) (head->chunks[i].end - chunk_start(head, i)));
	memcpy(block, head, sizeof(BlockHead));
	weir_record_seal(block, sizeof(BlockHead), place);
	SET_VARSIZE(writer->bytes.data, writer->bytes.len);
	return (bytea *) writer->bytes.data;
}

void
weir_block_open(BlockReader *reader, Slice bytes, int64 place)
{
	const BlockHead *head = (const BlockHead *) bytes.data;

	weir_record_unseal(WEIR_SLICE(bytes.data, Min(bytes.len, (int) sizeof(BlockHead))), place);
	if (bytes.len < (int) sizeof(BlockHead) || head->nchunks < 1 ||
		head->nchunks > WEIR_BLOCK_CHUNKS ||
		head->chunks[head->nchunks - 1].end != (uint32) bytes.len)
		weir_record_damaged("A block has the wrong length.");
	*reader = (BlockReader){head};
}

void
weir_block_skip(BlockReader *reader, uint32 hash)
{
	const BlockHead *head = reader->head;

	Assert(reader->next_chunk == 0);
	while (reader->next_chunk < head->nchunks && head->chunks[reader->next_chunk].last_hash < hash)
		reader->next_chunk++;
}

static void
enter_chunk(BlockReader *reader)
{
	const BlockHead *head = reader->head;
	const BlockChunk *chunk = &head->chunks[reader->next_chunk];
	uint32 start = chunk_start(head, reader->next_chunk++);

	if (start >= chunk->end || chunk->end > head->chunks[head->nchunks - 1].end)
		weir_record_damaged("A block has a chunk of impossible length.");
	reader->rest = WEIR_SLICE((const char *) head + start, chunk->end - start);
	if (checksum_of(reader->rest.data, reader->rest.len) != chunk->checksum)
		weir_record_damaged("A block does not match its checksum.");
}

bool
weir_block_next(BlockReader *reader, Record *record)
{
	int len;

	if (reader->rest.len == 0)
	{
		if (reader->next_chunk == reader->head->nchunks)
			return false;
		enter_chunk(reader);
	}
	if ((len = weir_record_read(reader->rest, record)) == 0)
		weir_record_damaged("A block ends within an entry.");
	reader->rest = WEIR_SLICE(reader->rest.data + len, reader->rest.len - len);
	return true;
}
