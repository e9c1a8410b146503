/*
 * list_buffer.c
 *		Holds items back from sorted lists, in order to add them key by key.
 *
 * An item that comes alone costs several waits for main memory: for its key's slot, for
 * the list, and for the places that a search looks at.  The list is also moved whenever
 * it outgrows its room.  When a table is loaded, each key gets many items, far apart.
 * Gathered and sorted, they make their list in one piece.
 *
 * A "parcel" is a key with some of its items.  Parcels lie end to end in chunks, and a
 * radix sort by the keys' hashes brings those of one key together.  Should two keys have
 * the same hash, their parcels may alternate, which costs only time.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "state/list_buffer.h"

#define CHUNK_BYTES (64 * 1024)
#define RADIX_BITS 11
#define PREFETCH_PARCELS 16

/* Fewer are not worth sorting. */
#define FEW_PARCELS 256

/* The lengths are followed by the key's bytes, and then by those of the items. */
typedef struct PackedItems
{
	int32 key_len;
	int32 nitems;
	int32 lens[FLEXIBLE_ARRAY_MEMBER];
} PackedItems;

typedef struct Label
{
	uint32 hash;
	const PackedItems *parcel;
} Label;

struct ListBuffer
{
	SortedLists *lists;
	Size most_bytes;
	MemoryContext context; /* of all the rest; reset by a flush */

	char *chunk;
	Size chunk_left;
	Size bytes;
	Label *labels;
	int nlabels;
	int capacity;
};

/* The items of one key. */
typedef struct GatheredItems
{
	ListItem *items;
	int count;
	int capacity;
} GatheredItems;

ListBuffer *
weir_list_buffer_create(SortedLists *lists, Size most_bytes)
{
	ListBuffer *buffer = palloc(sizeof(ListBuffer));

	*buffer = (ListBuffer){lists, most_bytes};
	buffer->context =
		AllocSetContextCreate(CurrentMemoryContext, "weir list buffer", ALLOCSET_SMALL_SIZES);
	return buffer;
}

static inline Slice
key_of(const PackedItems *parcel)
{
	return WEIR_SLICE(&parcel->lens[parcel->nitems], parcel->key_len);
}

static PackedItems *
new_parcel(ListBuffer *buffer, Size size, uint32 hash)
{
	PackedItems *parcel;

	size = INTALIGN(size);
	if (size > buffer->chunk_left)
	{
		buffer->chunk_left = Max(size, Min(buffer->bytes, CHUNK_BYTES));
		buffer->chunk = MemoryContextAllocHuge(buffer->context, buffer->chunk_left);
	}
	if (buffer->nlabels == buffer->capacity)
	{
		buffer->capacity = Max(2 * buffer->capacity, 16);
		buffer->labels =
			buffer->labels ? repalloc(buffer->labels, buffer->capacity * sizeof(Label))
						   : MemoryContextAlloc(buffer->context, buffer->capacity * sizeof(Label));
	}
	parcel = (PackedItems *) buffer->chunk;
	buffer->chunk += size;
	buffer->chunk_left -= size;
	buffer->labels[buffer->nlabels++] = (Label){hash, parcel};

	/* The sort needs a second label. */
	buffer->bytes += size + 2 * sizeof(Label);
	return parcel;
}

void
weir_list_buffer_add(ListBuffer *buffer, Slice key, const Slice *items, int count)
{
	Size size = offsetof(PackedItems, lens) + count * sizeof(int32) + key.len;
	PackedItems *parcel;
	char *bytes;

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
		size += items[i].len;
	parcel = new_parcel(buffer, size, hash_bytes((const unsigned char *) key.data, key.len));
	parcel->key_len = key.len;
	parcel->nitems = count;
	bytes = (char *) memcpy(&parcel->lens[count], key.data, key.len) + key.len;
	for (int i = 0; i < count; i++)
	{
		parcel->lens[i] = items[i].len;
		bytes = (char *) memcpy(bytes, items[i].data, items[i].len) + items[i].len;
	}
	if (buffer->bytes >= buffer->most_bytes)
		weir_list_buffer_flush(buffer);
}

static const Label *
sort_by_hash(Label *labels, int count)
{
	Label *sorted = palloc(count * sizeof(Label));

	for (int shift = 0; shift < 32; shift += RADIX_BITS)
	{
		int places[(1 << RADIX_BITS) + 1] = {0};
		uint32 mask = (1 << RADIX_BITS) - 1;
		Label *spare = labels;

		for (int i = 0; i < count; i++)
			places[(labels[i].hash >> shift & mask) + 1]++;
		for (uint32 digit = 1; digit <= mask; digit++)
			places[digit] += places[digit - 1];
		for (int i = 0; i < count; i++)
			sorted[places[labels[i].hash >> shift & mask]++] = labels[i];
		labels = sorted;
		sorted = spare;
	}
	return labels;
}

static void
gather(GatheredItems *gathering, const PackedItems *parcel)
{
	const char *bytes = key_of(parcel).data + parcel->key_len;

	if (gathering->count + parcel->nitems > gathering->capacity)
	{
		gathering->capacity = 2 * (gathering->count + parcel->nitems);
		gathering->items = repalloc(gathering->items, gathering->capacity * sizeof(ListItem));
	}
	for (int i = 0; i < parcel->nitems; bytes += parcel->lens[i++])
		gathering->items[gathering->count++] = (ListItem){WEIR_SLICE(bytes, parcel->lens[i]), 1};
}

/* Asks for the lists of the keys from a label on.  Returns the first label that it left out. */
static int
warm_lists(const ListBuffer *buffer, const Label *labels, int first)
{
	Slice keys[WEIR_WARM_KEYS];
	int count = 0;
	int next;

	for (next = first; next < buffer->nlabels && count < WEIR_WARM_KEYS; next++)
	{
		if (next + PREFETCH_PARCELS < buffer->nlabels)
			__builtin_prefetch(labels[next + PREFETCH_PARCELS].parcel);
		if (next == first || labels[next].hash != labels[next - 1].hash)
			keys[count++] = key_of(labels[next].parcel);
	}
	weir_lists_warm(buffer->lists, keys, count);
	return next;
}

void
weir_list_buffer_flush(ListBuffer *buffer)
{
	MemoryContext caller;
	const Label *labels = buffer->labels;
	GatheredItems gathering = {0};
	int warmed = 0;

	if (buffer->nlabels == 0)
		return;
	caller = MemoryContextSwitchTo(buffer->context);
	if (buffer->nlabels >= FEW_PARCELS)
		labels = sort_by_hash(buffer->labels, buffer->nlabels);
	gathering.items = palloc(0);
	for (int i = 0; i < buffer->nlabels;)
	{
		Slice key = key_of(labels[i].parcel);

		CHECK_FOR_INTERRUPTS();
		if (i >= warmed)
			warmed = warm_lists(buffer, labels, i);
		gathering.count = 0;
		do
			gather(&gathering, labels[i++].parcel);
		while (i < buffer->nlabels && labels[i].hash == labels[i - 1].hash &&
			   labels[i].parcel->key_len == key.len &&
			   memcmp(key_of(labels[i].parcel).data, key.data, key.len) == 0);
		weir_list_add_all(buffer->lists, key, gathering.items,
						  weir_lists_sort(buffer->lists, gathering.items, gathering.count));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(buffer->context);
	*buffer = (ListBuffer){buffer->lists, buffer->most_bytes, buffer->context};
}
