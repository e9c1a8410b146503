/*
 * overlay.c
 *		Changes to a store that one process keeps to itself.
 *
 * Each space that has been written has a hash table of its changed keys.  A piece
 * is the changes of one space, or some of them, in the order of their first write.
 *
 * An entry that is made and deleted again leaves no trace.  A moving frame does that with nearly
 * every row, and each such deletion would be work that the store's owner does alone.
 *
 * Only the owner can put an entry into the store's memory.  So an overlay keeps a copy of what it
 * has read from disk, and its pieces name those keys, for the owner to read too.  Otherwise, after
 * a restart, a join would go to disk for a customer with each of that customer's orders, for ever.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "batch/bytes.h"
#include "shared/shared.h"
#include "state/overlay.h"
#include "state/store_internal.h"

#define PIECE_BYTES (256 * 1024)
#define MOST_COPIED_BYTES (4 * 1024 * 1024)

/* In place of a value's length.  The second is only in pieces. */
#define DELETED (-1)
#define ONLY_READ (-2)

typedef struct OverlayChange
{
	Slice key;
	char *value;
	int len; /* or DELETED */
	int room;
	Slice *deleted_key; /* it was deleted, and then made under an equal key of other bytes */
	dlist_node link;
} OverlayChange;

typedef struct ChangeSlot
{
	OverlayChange *change;
	uint32 hash;
	char status;
} ChangeSlot;

#define SH_PREFIX changes
#define SH_ELEMENT_TYPE ChangeSlot
#define SH_KEY_TYPE OverlayChange *
#define SH_KEY change
#define SH_HASH_KEY(table, change) weir_key_hash((table)->private_data, (change)->key)
#define SH_EQUAL(table, a, b) weir_keys_equal((table)->private_data, (a)->key, (b)->key)
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct ChangedSpace
{
	Space *space;
	changes_hash *table;
	dlist_head changes;
	OverlayChange *recent; /* a write mostly follows a read or write of the same key; or NULL */
} ChangedSpace;

struct Overlay
{
	Store *store;
	MemoryContext context;
	List *spaces;
	int64 next_id;
	int id_step;

	List *copies; /* like spaces, for entries as they are on disk */
	Size copied_bytes;
};

typedef struct PieceHead
{
	int64 last_id;
	uint32 space;
} PieceHead;

Overlay *
weir_overlay_begin(Store *store, int64 first_id, int id_step)
{
	Overlay *overlay = palloc(sizeof(Overlay));

	*overlay = (Overlay){store, CurrentMemoryContext, NIL, first_id, id_step};
	store->overlay = overlay;
	store->stack.access.read_only = true;
	return overlay;
}

int64
weir_overlay_next_id(Overlay *overlay)
{
	overlay->next_id += overlay->id_step;
	return overlay->next_id - overlay->id_step;
}

static inline ChangedSpace *
find_space(const List *spaces, const Space *space)
{
	ListCell *cell;

	foreach(cell, spaces)
		if (((ChangedSpace *) lfirst(cell))->space == space)
			return lfirst(cell);
	return NULL;
}

static inline OverlayChange *
find_change(ChangedSpace *changed, Slice key)
{
	ChangeSlot *slot;

	if (changed == NULL)
		return NULL;
	if (changed->recent != NULL && weir_bytes_equal(changed->recent->key, key))
		return changed->recent;
	slot = changes_lookup(changed->table, &(OverlayChange){key});
	return slot ? (changed->recent = slot->change) : NULL;
}

/* The key follows a header of that size. */
static Slice *
copy_key(Overlay *overlay, Slice key, Size header)
{
	Slice *copy = MemoryContextAllocZero(overlay->context, header + key.len);

	*copy = WEIR_SLICE((char *) copy + header, key.len);
	if (key.len > 0)
		memcpy((char *) copy + header, key.data, key.len);
	return copy;
}

/* It begins as a deletion. */
static OverlayChange *
add_change(Overlay *overlay, List **spaces, Space *space, Slice key)
{
	MemoryContext caller = MemoryContextSwitchTo(overlay->context);
	ChangedSpace *changed = find_space(*spaces, space);
	OverlayChange *change = (OverlayChange *) copy_key(overlay, key, sizeof(OverlayChange));
	bool found;

	if (changed == NULL)
	{
		changed = palloc0(sizeof(ChangedSpace));
		changed->space = space;
		changed->table =
			changes_create(overlay->context, 256, unconstify(RowFormat *, space->format));
		dlist_init(&changed->changes);
		*spaces = lappend(*spaces, changed);
	}
	change->len = DELETED;
	changes_insert(changed->table, change, &found);
	dlist_push_tail(&changed->changes, &change->link);
	changed->recent = change;
	MemoryContextSwitchTo(caller);
	return change;
}

/* Keeps the bytes that fit. */
static char *
resize(Overlay *overlay, OverlayChange *change, int len)
{
	if (change->value == NULL)
		change->value = MemoryContextAlloc(overlay->context, change->room = len);
	else if (len > change->room)
		change->value = repalloc_huge(change->value, change->room = len + len / 4);
	change->len = len;
	return change->value;
}

static void
set_value(Overlay *overlay, OverlayChange *change, Slice value)
{
	char *bytes = resize(overlay, change, value.len);

	if (value.len > 0)
		memcpy(bytes, value.data, value.len);
}

/* The value that a key has beneath the overlay. */
static Slice
read_stored(Overlay *overlay, Space *space, Slice key)
{
	const OverlayChange *copy = find_change(find_space(overlay->copies, space), key);
	bool from_disk;
	Slice value;

	if (copy != NULL)
		return WEIR_SLICE(copy->value, copy->len);
	value = weir_store_peek(space, key, &from_disk);
	if (from_disk && overlay->copied_bytes < MOST_COPIED_BYTES)
	{
		weir_test_point("share-from-disk");
		set_value(overlay, add_change(overlay, &overlay->copies, space, key), value);
		overlay->copied_bytes += sizeof(OverlayChange) + key.len + value.len;
	}
	return value;
}

Slice
weir_overlay_get(Overlay *overlay, Space *space, Slice key)
{
	const OverlayChange *change = find_change(find_space(overlay->spaces, space), key);

	if (change == NULL)
		return read_stored(overlay, space, key);
	return change->len == DELETED ? WEIR_SLICE(NULL, 0) : WEIR_SLICE(change->value, change->len);
}

/* NULL if the overlay has not changed the key yet. */
static OverlayChange *
find_for_write(Overlay *overlay, Space *space, Slice key)
{
	OverlayChange *change = find_change(find_space(overlay->spaces, space), key);

	/* An entry keeps the bytes of the key that it was made under. */
	if (change != NULL && change->len == DELETED && space->format != NULL)
	{
		change->deleted_key = copy_key(overlay, change->key, sizeof(Slice));
		change->key = *copy_key(overlay, key, sizeof(Slice));
	}
	return change;
}

char *
weir_overlay_modify(Overlay *overlay, Space *space, Slice key, int len)
{
	OverlayChange *change = find_for_write(overlay, space, key);
	int kept;

	if (change != NULL)
	{
		kept = Max(Min(change->len, len), 0);
		resize(overlay, change, len);
	}
	else
	{
		Slice stored = read_stored(overlay, space, key);

		kept = Min(stored.len, len);
		change = add_change(overlay, &overlay->spaces, space, key);
		resize(overlay, change, len);
		if (kept > 0)
			memcpy(change->value, stored.data, kept);
	}
	memset(change->value + kept, 0, len - kept);
	return change->value;
}

void
weir_overlay_put(Overlay *overlay, Space *space, Slice key, Slice value)
{
	OverlayChange *change = find_for_write(overlay, space, key);

	set_value(overlay, change ? change : add_change(overlay, &overlay->spaces, space, key), value);
}

static void
forget_change(ChangedSpace *changed, OverlayChange *change)
{
	changes_delete(changed->table, change);
	dlist_delete(&change->link);
	changed->recent = NULL;
	if (change->value != NULL)
		pfree(change->value);
	pfree(change);
}

void
weir_overlay_delete(Overlay *overlay, Space *space, Slice key)
{
	ChangedSpace *changed = find_space(overlay->spaces, space);
	OverlayChange *change = find_change(changed, key);

	if (change == NULL)
		add_change(overlay, &overlay->spaces, space, key);
	else if (change->len != DELETED && read_stored(overlay, space, change->key).data == NULL)
		forget_change(changed, change);
	else
		change->len = DELETED;
}

static void
begin_piece(StringInfo piece, const Overlay *overlay, const Space *space)
{
	PieceHead head = {0};

	head.last_id = overlay->next_id - overlay->id_step;
	head.space = space->number;
	resetStringInfo(piece);
	appendBinaryStringInfoNT(piece, (const char *) &head, sizeof(head));
}

static void
append_change(StringInfo piece, Slice key, const char *value, int len)
{
	int32 lengths[] = {key.len, len};

	appendBinaryStringInfoNT(piece, (const char *) lengths, sizeof(lengths));
	appendBinaryStringInfoNT(piece, key.data, key.len);
	if (len > 0)
		appendBinaryStringInfoNT(piece, value, len);
}

static void
put_pieces(const Overlay *overlay, const List *spaces, PutPiece put, void *arg)
{
	StringInfo piece = makeStringInfo();
	ListCell *cell;

	foreach(cell, spaces)
	{
		ChangedSpace *changed = lfirst(cell);
		dlist_iter iter;

		begin_piece(piece, overlay, changed->space);
		dlist_foreach(iter, &changed->changes)
		{
			const OverlayChange *change = dlist_container(OverlayChange, link, iter.cur);

			if (piece->len >= PIECE_BYTES)
			{
				put(arg, piece);
				begin_piece(piece, overlay, changed->space);
			}
			if (change->deleted_key != NULL)
				append_change(piece, *change->deleted_key, NULL, DELETED);
			if (spaces == overlay->spaces)
				append_change(piece, change->key, change->value, change->len);
			else if (find_change(find_space(overlay->spaces, changed->space), change->key) == NULL)
				append_change(piece, change->key, NULL, ONLY_READ);
		}
		put(arg, piece);
	}
}

void
weir_overlay_end(Overlay *overlay, PutPiece put, void *arg)
{
	overlay->store->overlay = NULL;
	overlay->store->stack.access.read_only = false;
	weir_run_access_end(&overlay->store->stack.access);
	put_pieces(overlay, overlay->spaces, put, arg);
	put_pieces(overlay, overlay->copies, put, arg);
}

void
weir_overlay_apply(Store *store, StringInfo piece)
{
	PieceHead head;
	Space *space;

	pq_copymsgbytes(piece, (char *) &head, sizeof(head));
	store->shared->last_id = Max(store->shared->last_id, head.last_id);
	space = unconstify(Space *, weir_store_find_space(store, head.space));
	while (piece->cursor < piece->len)
	{
		Slice keys[WEIR_WARM_KEYS];
		Slice values[WEIR_WARM_KEYS];
		int count;

		CHECK_FOR_INTERRUPTS();
		for (count = 0; count < WEIR_WARM_KEYS && piece->cursor < piece->len; count++)
		{
			int32 lengths[2];

			pq_copymsgbytes(piece, (char *) lengths, sizeof(lengths));
			keys[count] = WEIR_SLICE(pq_getmsgbytes(piece, lengths[0]), lengths[0]);
			values[count] = WEIR_SLICE(pq_getmsgbytes(piece, Max(lengths[1], 0)), lengths[1]);
		}
		weir_store_warm(space, keys, count);
		for (int i = 0; i < count; i++)
		{
			if (values[i].len == DELETED)
				weir_store_delete(space, keys[i]);
			else if (values[i].len == ONLY_READ)
				weir_store_cache(space, keys[i]);
			else
				weir_store_put(space, keys[i], values[i]);
		}
	}
}
