/*
 * record.c
 *		A state entry as stored bytes.
 *
 * A record is the key's hash, three varints (the space, the key's length, and
 * the value's length plus one, or 0 for a deletion), the key and the value.
 * Because the hash is there, state is loaded without knowing any key's type.
 * The two bits above the space's are Record.hides and Record.packed.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "state/record.h"

/* Raise this with any change to records, to the rows that hold them, or to list nodes. */
#define STATE_FORMAT_VERSION 2
#define VERSION_OF_0_1 1

#define RECORD_HEAD_MAX_BYTES ((int) sizeof(uint32) + 3 * WEIR_VARINT_MAX_BYTES)

#define HIDES_BIT (1 << WEIR_SPACE_BITS)
#define PACKED_BIT (2 << WEIR_SPACE_BITS)

typedef struct Seal
{
	uint32 version;
	pg_crc32c checksum;
} Seal;

StaticAssertDecl(sizeof(Seal) == WEIR_SEAL_BYTES, "a seal has no padding");

void
weir_record_damaged(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("stored state of the continuous view is damaged"),
			errdetail_internal("%s", detail),
			errhint("Compute the view again with weir.rebuild()."));
}

void
weir_record_missing(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stored state of the continuous view is incomplete"),
			errdetail_internal("%s", detail),
			errhint("If a restore is running, let it finish.  Otherwise use weir.rebuild()."));
}

void
weir_record_write(const Record *record, StringInfo out)
{
	char *at;

	enlargeStringInfo(out, RECORD_HEAD_MAX_BYTES + record->key.len + record->value.len);
	at = out->data + out->len;
	memcpy(at, &record->hash, sizeof(uint32));
	at = weir_varint_write(at + sizeof(uint32), record->space | (record->hides ? HIDES_BIT : 0) |
													(record->packed ? PACKED_BIT : 0));
	at = weir_varint_write(at, record->key.len);
	at = weir_varint_write(at, record->value.data ? record->value.len + 1 : 0);
	memcpy(at, record->key.data, record->key.len);
	at += record->key.len;
	if (record->value.data)
		memcpy(at, record->value.data, record->value.len);
	out->len = at + record->value.len - out->data;
}

int
weir_record_read(Slice bytes, Record *record)
{
	const char *end = bytes.data + bytes.len;
	const char *at;
	uint64 space;
	uint64 key_len;
	uint64 value_mark;
	uint64 value_len;

	if (bytes.len < (int) sizeof(uint32))
		return 0;
	memcpy(&record->hash, bytes.data, sizeof(uint32));
	if ((at = weir_varint_read(bytes.data + sizeof(uint32), end, &space)) == NULL ||
		(at = weir_varint_read(at, end, &key_len)) == NULL ||
		(at = weir_varint_read(at, end, &value_mark)) == NULL)
		return 0;
	if (space >> WEIR_SPACE_BITS > 3 || key_len > MaxAllocSize || value_mark > MaxAllocSize)
		weir_record_damaged("An entry has an impossible header.");
	value_len = value_mark > 0 ? value_mark - 1 : 0;
	if (key_len + value_len > (uint64) (end - at))
		return 0;

	record->space = (uint32) space & ((1 << WEIR_SPACE_BITS) - 1);
	record->hides = (space & HIDES_BIT) != 0;
	record->packed = (space & PACKED_BIT) != 0;
	record->key = WEIR_SLICE(at, key_len);
	record->value = WEIR_SLICE(value_mark > 0 ? at + key_len : NULL, value_len);
	return (int) (at + key_len + value_len - bytes.data);
}

static pg_crc32c
checksum_of(Slice row, uint32 version, int64 place)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	if (version != VERSION_OF_0_1)
		COMP_CRC32C(checksum, &version, sizeof(version));
	COMP_CRC32C(checksum, &place, sizeof(place));
	COMP_CRC32C(checksum, row.data + sizeof(Seal), row.len - sizeof(Seal));
	FIN_CRC32C(checksum);
	return checksum;
}

void
weir_record_seal(char *row, int len, int64 place)
{
	Seal seal = {STATE_FORMAT_VERSION,
				 checksum_of(WEIR_SLICE(row, len), STATE_FORMAT_VERSION, place)};

	memcpy(row, &seal, sizeof(seal));
}

Slice
weir_record_unseal(Slice row, int64 place)
{
	Seal seal;

	if (row.len < WEIR_SEAL_BYTES)
		weir_record_damaged("A row is too short.");
	memcpy(&seal, row.data, sizeof(seal));
	if (seal.version != STATE_FORMAT_VERSION && seal.version != VERSION_OF_0_1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stored state of the continuous view has format version %u", seal.version),
			errdetail("This version of Weir reads format versions up to %d.", STATE_FORMAT_VERSION),
			errhint("Install the version of Weir that wrote it, or use weir.rebuild()."));
	if (!EQ_CRC32C(seal.checksum, checksum_of(row, seal.version, place)))
		weir_record_damaged("A row does not match its checksum.");
	return WEIR_SLICE(row.data + sizeof(seal), row.len - sizeof(seal));
}

bool
weir_record_is_of_0_1(Slice row)
{
	Seal seal;

	memcpy(&seal, row.data, sizeof(seal));
	return seal.version == VERSION_OF_0_1;
}
