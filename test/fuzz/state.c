/*
 * state.c
 *		Fuzz targets for the journal, the blocks and packed values of runs, and the nodes of lists.
 *
 * Nodes are read without checks, behind the checksum of the row that held them.
 * So "journal" and "block" show that damage does not pass that checksum, and "node"
 * that no series of changes makes a node that reads wrongly.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "utils/memutils.h"

#include "compat.h"
#include "fuzz.h"
#include "state/block.h"
#include "state/node.h"
#include "state/packing.h"

#define PLACE 7
#define MAX_ITEMS 64

static bool
same_bytes(Slice a, Slice b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

void
fuzz_journal_prepare(void)
{
	StringInfo run = makeStringInfo();

	weir_record_write(&(Record){1, 2, WEIR_SLICE("key", 3), WEIR_SLICE("value", 5)}, run);
	weir_record_write(&(Record){3, 300, WEIR_SLICE("gone", 4), WEIR_SLICE(NULL, 0)}, run);
	fuzz_seed(WEIR_SLICE(run->data, run->len));
}

static void
check_records(Slice run)
{
	Record record;
	Record again;
	int len;

	while ((len = weir_record_read(run, &record)) > 0)
	{
		StringInfo out = makeStringInfo();

		REQUIRE(len <= run.len);
		weir_record_write(&record, out);
		REQUIRE(weir_record_read(WEIR_SLICE(out->data, out->len), &again) == out->len);
		REQUIRE(again.hash == record.hash && again.space == record.space);
		REQUIRE(again.hides == record.hides);
		REQUIRE(same_bytes(again.key, record.key) && same_bytes(again.value, record.value));
		REQUIRE((again.value.data == NULL) == (record.value.data == NULL));
		run = WEIR_SLICE(run.data + len, run.len - len);
	}
}

void
fuzz_journal(Slice input)
{
	int len = WEIR_SEAL_BYTES + input.len;
	char *row = palloc(len);

	check_records(input);
	if (input.len < 2)
		return;
	memcpy(row + WEIR_SEAL_BYTES, input.data, input.len);
	weir_record_seal(row, len, PLACE);
	REQUIRE(same_bytes(weir_record_unseal(WEIR_SLICE(row, len), PLACE), input));

	row[(uint8) input.data[0] % len] ^= input.data[1] | 1;
	weir_record_unseal(WEIR_SLICE(row, len), PLACE);
	fuzz_fail("a damaged row passed its seal");
}

static int
compare_records(const void *a, const void *b)
{
	return weir_record_order(a, b);
}

/* The input's records make a block.  Each is found in it, until a byte is changed. */
void
fuzz_block(Slice input)
{
	Record records[MAX_ITEMS];
	BlockWriter writer = {0};
	BlockReader reader;
	Record read;
	Slice rest = input;
	bytea *block;
	int count = 0;
	int len;

	for (; count < MAX_ITEMS && (len = weir_record_read(rest, &records[count])) > 0; count++)
		rest = WEIR_SLICE(rest.data + len, rest.len - len);
	if (count == 0)
		return;
	qsort(records, count, sizeof(Record), compare_records);
	weir_block_begin(&writer);
	for (int i = 0; i < count; i++)
		REQUIRE(weir_block_add(&writer, &records[i], PG_INT32_MAX));
	block = weir_block_finish(&writer, PLACE);
	len = VARSIZE(block) - VARHDRSZ;

	for (int i = 0; i < count; i++)
	{
		weir_block_open(&reader, WEIR_SLICE(VARDATA(block), len), PLACE);
		weir_block_skip(&reader, records[i].hash);
		do
			REQUIRE(weir_block_next(&reader, &read));
		while (weir_record_order(&read, &records[i]) != 0 ||
			   !same_bytes(read.value, records[i].value));
	}

	VARDATA(block)[records[count - 1].hash % len] ^= input.data[0] | 1;
	weir_block_open(&reader, WEIR_SLICE(VARDATA(block), len), PLACE);
	while (weir_block_next(&reader, &read))
		continue;
	fuzz_fail("a damaged block was read to its end");
}

void
fuzz_packing_prepare(void)
{
	/* 300 bytes: "ab", a long match from two back, and five more. */
	static const char block[] = "\x2f"
								"ab\x02\x00\xff\x13\x50"
								"cdefg";
	StringInfo packed = makeStringInfo();

	appendBinaryStringInfo(packed, (const char *) &(int32){300}, sizeof(int32));
	appendBinaryStringInfo(packed, block, sizeof(block) - 1);
	REQUIRE(weir_record_copy_value(&(Record){.value = WEIR_SLICE_OF(packed), .packed = true}).len ==
			300);
	fuzz_seed(WEIR_SLICE_OF(packed));
}

/* What the server's LZ4 makes of a packed value.  It is stricter about how a block ends. */
static Slice
unpack_by_library(Slice packed, int len)
{
	Slice block = weir_slice_after(packed, sizeof(int32));
	struct varlena *datum = palloc(VARHDRSZ_COMPRESSED + block.len);

	SET_VARSIZE_COMPRESSED(datum, VARHDRSZ_COMPRESSED + block.len);
	TOAST_COMPRESS_SET_SIZE_AND_COMPRESS_METHOD(datum, len, TOAST_LZ4_COMPRESSION_ID);
	memcpy((char *) datum + VARHDRSZ_COMPRESSED, block.data, block.len);
	return weir_slice_varlena(lz4_decompress_datum(datum));
}

static void
check_round_trip(Slice plain)
{
	Packer packer = {0};
	Record packed = weir_packer_pack(&packer, &(Record){.value = plain});

	PG_TRY();
	{
		REQUIRE(same_bytes(weir_record_copy_value(&packed), plain));
	}
	PG_CATCH();
	{
		fuzz_fail("a value that was packed cannot be unpacked");
	}
	PG_END_TRY();
}

/* The input is packed and unpacked, and then taken for a packed value itself. */
void
fuzz_packing(Slice input)
{
	StringInfo repeated = makeStringInfo();
	Slice plain;

	while (input.len > 0 && repeated->len < WEIR_PACKED_LEAST_BYTES)
		appendBinaryStringInfo(repeated, input.data, input.len);
	check_round_trip(WEIR_SLICE_OF(repeated));

	/* With such small blocks, most values get one of their own, whose end ASan watches. */
	MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "fuzz packing", 0, 1024, 1024));
	plain = weir_record_copy_value(&(Record){.value = input, .packed = true});
	REQUIRE(same_bytes(plain, unpack_by_library(input, plain.len)));
}

static int
take_byte(Slice *input)
{
	if (input->len == 0)
		return 0;
	input->len--;
	return (uint8) *input->data++;
}

static ListItem
take_item(Slice *input)
{
	int wanted = take_byte(input) % 16;
	ListItem item;

	item.count = (int64) 1 << take_byte(input) % 63;
	item.note = (int64) ((uint64) take_byte(input) << wanted * 4);
	item.bytes = WEIR_SLICE(input->data, Min(wanted, input->len));
	*input = WEIR_SLICE(input->data + item.bytes.len, input->len - item.bytes.len);
	return item;
}

static void
check_items(const ListNode *node, const ListItem *items, int nitems)
{
	REQUIRE(node->nitems == nitems);
	for (int i = 0; i < nitems; i++)
	{
		ListItem item = weir_node_item(node, i);

		REQUIRE(same_bytes(item.bytes, items[i].bytes));
		REQUIRE(item.count == items[i].count && item.note == items[i].note);
	}
}

/* The input is a series of changes, made to a node with no room to spare and to a plain array. */
void
fuzz_node(Slice input)
{
	ListNode *node = calloc(1, WEIR_NODE_HEAD_BYTES);
	ListItem items[MAX_ITEMS];
	int nitems = 0;

	while (input.len > 0 && nitems < MAX_ITEMS)
	{
		int first = take_byte(&input) % (nitems + 1);
		int end = first + take_byte(&input) % (nitems - first + 1);
		int added = take_byte(&input) % 8 != 0;
		ListItem item = take_item(&input);
		int size = weir_node_size(node);
		int growth;
		PackedItem packed;
		ListNode *tail;

		weir_item_pack(&packed, item.bytes, item.count, item.note);
		growth = weir_packed_size(added ? &packed : NULL) - weir_node_span(node, first, end);
		node = realloc(node, size + Max(growth, 0));
		weir_node_splice(node, first, end, added ? &packed : NULL);
		REQUIRE(weir_node_size(node) == size + growth);

		memmove(items + first + added, items + end, (nitems - end) * sizeof(ListItem));
		nitems += first + added - end;
		if (added)
			items[first] = item;
		check_items(node, items, nitems);

		tail = malloc(WEIR_NODE_HEAD_BYTES + weir_node_span(node, first, nitems));
		weir_node_copy(tail, node, first, nitems);
		check_items(tail, items + first, nitems - first);
		free(tail);
	}
	free(node);
}
