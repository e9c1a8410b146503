/*
 * shared_set.c
 *		The distinct values of a grouping's counts and sums, where no row is withdrawn.
 *
 * Calls that differ only in their FILTER mostly see the same values.  So all share one set, in
 * which a value has a bit for each call that has counted it, at the call's id.  A value belongs to
 * the id that its group has for the call.  A call that has none yet takes that of the first call
 * of the same argument, so that they agree.  Those calls take a batch together, as a team, and
 * look each value up once.
 *
 * Most sets are small, and an entry of the store costs far more than the few bytes of a value.
 * So an id's first short values are packed into one entry, its packet, under the id alone.  The
 * rest are entries of their own, whose key is the id and the item, and whose value is the bits.
 * Nothing ever moves.  So a short value that is not in a packet with room is nowhere, and a full
 * packet is not journalled again for new values.
 *
 * A packet is laid out as follows, with numbers of one byte:
 *
 *		the length of a value's bits
 *		for each value: a length, so many bytes of its item, and its bits
 *		for each value: its tag
 *		the number of values
 *
 * An item tells where it ends, so the zeros there can be left out: the bigint 258 takes three
 * bytes and not nine.  A tag is a byte of a hash, which spares most searches a walk over the
 *values.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "operator/aggregate/kept.h"

#define SHARED_SET "shared set"
#define TEAM_CALLS 32

/* These are part of the stored format.  A packet is full once it has so many bytes. */
#define FULL_PACKET_BYTES 640
#define SHORT_ITEM_BYTES 40

struct Team
{
	int ncalls;
	Aggregator *calls[TEAM_CALLS];

	/* Of the batch at hand; NULL until a call has been given it. */
	const Column *args;
	uint32 *takers; /* by row, a bit for each seat whose call counts it */
};

/* A value on its way into the set, for those of a team's calls that have one id for its group. */
typedef struct NewValue
{
	Slice key; /* the id and the item */
	Datum value;
	char *cell;
	uint32 takers;
} NewValue;

typedef struct Packet
{
	Slice bytes;
	int bits_len;
	int count;
	int tags_at;
} Packet;

static bool
has_space(const ManifestEntry *entry, const char *name)
{
	ListCell *lc;

	foreach(lc, entry->spaces)
		if (strcmp(((const NamedSpace *) lfirst(lc))->name, name) == 0)
			return true;
	return false;
}

static bool
counts_same_values(const Aggref *a, const Aggref *b)
{
	return a->aggdistinct != NIL && b->aggdistinct != NIL &&
		   equal(linitial_node(TargetEntry, a->args)->expr,
				 linitial_node(TargetEntry, b->args)->expr);
}

/*
 * Once a call has been placed, the manifest's spaces say where, whatever calls come and go.
 * One that is added may get the id of one that has gone, and must not find its bits.
 */
bool
weir_shared_set_enrol(Aggregator *call, const char *own_name)
{
	CallSite *site = call->site;
	const WeirOp *op = site->op;
	Kept *kept = call->detail;
	int bits_len = call->stored->id / BITS_PER_BYTE + 1;
	ListCell *lc;

	if (op->node->kind != NODE_AGGREGATE || op->entry->layout < WEIR_SHARED_SET_LAYOUT ||
		site->updating || call->stored->added || has_space(op->entry, own_name) ||
		bits_len > PG_UINT8_MAX)
		return false;
	if (site->sharers == NIL)
		site->shared_set = weir_store_space(op->store, op->node->id, SHARED_SET, NULL);
	site->sharers = lappend(site->sharers, call);
	site->bits_len = Max(site->bits_len, bits_len);
	foreach(lc, site->sharers)
		if (kept->first_sharer == NULL &&
			counts_same_values(call->aggref, ((Aggregator *) lfirst(lc))->aggref))
			kept->first_sharer = lfirst(lc);
	return true;
}

void
weir_shared_set_join_team(Aggregator *call)
{
	Kept *kept = call->detail;
	ListCell *lc;

	foreach(lc, call->site->sharers)
	{
		const Kept *other = ((const Aggregator *) lfirst(lc))->detail;

		if (other != kept && other->first_sharer == kept->first_sharer)
			kept->team = other->team;
	}
	if (kept->team == NULL || kept->team->ncalls == TEAM_CALLS)
		kept->team = palloc0(sizeof(Team));
	kept->seat = kept->team->ncalls++;
	kept->team->calls[kept->seat] = call;
}

void
weir_shared_set_offer(Aggregator *call, const CallInput *input)
{
	const Kept *kept = call->detail;
	Team *team = kept->team;

	if (team->takers == NULL)
		team->takers = palloc0(input->batch_rows * sizeof(uint32));
	team->args = input->args;
	for (int i = 0; i < input->nrows; i++)
		team->takers[weir_input_row(input, i)] |= (uint32) 1 << kept->seat;
}

static inline Aggregator *
first_of(const Team *team, uint32 seats)
{
	return team->calls[pg_rightmost_one_pos32(seats)];
}

static inline bool
has_bit(const Aggregator *call, Slice bits)
{
	int id = call->stored->id;

	return id / BITS_PER_BYTE < bits.len &&
		   (bits.data[id / BITS_PER_BYTE] >> id % BITS_PER_BYTE & 1);
}

/* Those of a value's takers that have yet to count it. */
static uint32
lacking_bits(const Team *team, const NewValue *value, Slice bits)
{
	uint32 lacking = 0;

	for (uint32 seats = value->takers; seats != 0; seats &= seats - 1)
		lacking |= has_bit(first_of(team, seats), bits) ? 0 : seats & -seats;
	return lacking;
}

static void
count_value(const Team *team, const NewValue *value, uint32 seats, char *bits, int bits_len)
{
	for (; seats != 0; seats &= seats - 1)
	{
		const Aggregator *call = first_of(team, seats);
		Aggregator *distinct = ((const Kept *) call->detail)->distinct;
		int id = call->stored->id;

		weir_aggregate_check_state(id / BITS_PER_BYTE < bits_len);
		bits[id / BITS_PER_BYTE] = (char) (bits[id / BITS_PER_BYTE] | 1 << id % BITS_PER_BYTE);
		distinct->strategy->add_value(distinct, value->cell, value->value, 1);
	}
}

static void
add_as_entry(const Team *team, const NewValue *value)
{
	const CallSite *site = team->calls[0]->site;
	Slice bits = weir_store_get(site->shared_set, value->key);
	uint32 lacking = lacking_bits(team, value, bits);
	int len = Max(bits.len, site->bits_len);

	if (lacking != 0)
		count_value(team, value, lacking, weir_store_modify(site->shared_set, value->key, len),
					len);
}

static inline Slice
packet_key(const NewValue *value)
{
	return WEIR_SLICE(value->key.data, sizeof(int64));
}

/* An empty one has no bytes. */
static Packet
open_packet(const CallSite *site, Slice bytes)
{
	Packet packet = {bytes, site->bits_len, 0, 1};

	if (bytes.len == 0)
		return packet;
	packet.bits_len = (uint8) bytes.data[0];
	packet.count = (uint8) bytes.data[bytes.len - 1];
	packet.tags_at = bytes.len - 1 - packet.count;
	weir_aggregate_check_state(packet.tags_at >= 1);
	return packet;
}

/* The item of the value that begins at *at, without its last zeros.  Moves on to the next. */
static inline Slice
next_in_packet(const Packet *packet, int *at)
{
	Slice item = WEIR_SLICE(packet->bytes.data + *at + 1, (uint8) packet->bytes.data[*at]);

	*at += 1 + item.len + packet->bits_len;
	weir_aggregate_check_state(*at <= packet->tags_at && item.len <= SHORT_ITEM_BYTES);
	return item;
}

static inline char
tag_of(Slice item)
{
	uint32 hash = 0;

	for (int i = 0; i < item.len; i++)
		hash = (hash + (uint8) item.data[i]) * 0x9E3779B1;
	return (char) (hash >> 24);
}

/* Where the item's bits are, or 0. */
static int
find_in_packet(const Packet *packet, Slice item, char tag)
{
	const char *tags = packet->count > 0 ? packet->bytes.data + packet->tags_at : NULL;
	int at = 1;

	for (int passed = 0; passed < packet->count; passed++)
	{
		const char *same_tag = memchr(tags + passed, tag, packet->count - passed);

		if (same_tag == NULL)
			break;
		for (; passed < same_tag - tags; passed++)
			(void) next_in_packet(packet, &at);
		if (weir_slice_equal(next_in_packet(packet, &at), item))
			return at - packet->bits_len;
	}
	return 0;
}

/* Returns the new value's bits, which are clear. */
static char *
append_to_packet(Space *set, Slice key, const Packet *packet, Slice item, char tag)
{
	int value_len = 1 + item.len + packet->bits_len;
	char *bytes = weir_store_modify(set, key, packet->tags_at + value_len + packet->count + 2);
	char *value = bytes + packet->tags_at;
	char *tags = memmove(value + value_len, value, packet->count);

	bytes[0] = (char) packet->bits_len;
	tags[packet->count] = tag;
	tags[packet->count + 1] = (char) (packet->count + 1);
	value[0] = (char) item.len;
	memcpy(value + 1, item.data, item.len);
	return memset(value + 1 + item.len, 0, packet->bits_len);
}

/* Returns false if the value belongs in an entry of its own. */
static bool
add_to_packet(const Team *team, const NewValue *value)
{
	const CallSite *site = team->calls[0]->site;
	Slice item = weir_slice_after(value->key, sizeof(int64));
	uint32 lacking = value->takers;
	Packet packet;
	char *bits;
	char tag;
	int at;

	/* A value has at least a length, a byte of bits and a tag. */
	StaticAssertStmt(FULL_PACKET_BYTES / 3 < PG_UINT8_MAX, "a packet's count must fit a byte");
	if (item.len > SHORT_ITEM_BYTES)
		return false;
	while (item.len > 0 && item.data[item.len - 1] == 0)
		item.len--;
	tag = tag_of(item);
	packet = open_packet(site, weir_store_get(site->shared_set, packet_key(value)));
	if ((at = find_in_packet(&packet, item, tag)) > 0)
	{
		lacking = lacking_bits(team, value, WEIR_SLICE(packet.bytes.data + at, packet.bits_len));
		if (lacking == 0)
			return true;
		bits = weir_store_modify(site->shared_set, packet_key(value), packet.bytes.len) + at;
	}
	else if (packet.bytes.len < FULL_PACKET_BYTES)
		bits = append_to_packet(site->shared_set, packet_key(value), &packet, item, tag);
	else
		return false;
	count_value(team, value, lacking, bits, packet.bits_len);
	return true;
}

/* Uses up the array. */
static void
add_values(const Team *team, NewValue *values, int count)
{
	Space *set = team->calls[0]->site->shared_set;
	Slice *keys = palloc(count * sizeof(Slice));
	int left = 0;

	for (int i = 0; i < count; i++)
		keys[i] = packet_key(&values[i]);
	for (int i = 0; i < count; i++)
	{
		weir_store_warm(set, keys + i, weir_keys_to_warm(i, count));
		if (!add_to_packet(team, &values[i]))
			values[left++] = values[i];
	}
	for (int i = 0; i < left; i++)
		keys[i] = values[i].key;
	for (int i = 0; i < left; i++)
	{
		weir_store_warm(set, keys + i, weir_keys_to_warm(i, left));
		add_as_entry(team, &values[i]);
	}
}

/* Takes off *takers the first, and those that have the same id for the cell.  Puts that in key. */
static uint32
take_one_id(const Team *team, uint32 *takers, char *cell, Slice key)
{
	int64 id = weir_kept_list_id(first_of(team, *takers), cell);
	uint32 taken = *takers & -*takers;

	for (uint32 seats = *takers & ~taken; seats != 0; seats &= seats - 1)
		taken |= weir_kept_list_id(first_of(team, seats), cell) == id ? seats & -seats : 0;
	memcpy(unconstify(char *, key.data), &id, sizeof(id));
	*takers &= ~taken;
	return taken;
}

/* Lists the rows that have takers.  Those of a repeat go to the first of its kind instead. */
static int
choose_rows(const Aggregator *call, CallInput input, uint32 *takers, int32 *rows)
{
	RowGroups repeats;

	input.nrows = 0;
	for (int row = 0; row < input.batch_rows; row++)
	{
		rows[input.nrows] = row;
		input.nrows += takers[row] != 0;
	}
	input.rows = input.nrows < input.batch_rows ? rows : NULL;
	repeats = weir_kept_find_repeats(call, &input);
	if (repeats.ngroups == 0)
		return input.nrows;
	for (int i = 0; i < input.nrows; i++)
		takers[rows[repeats.first_row[repeats.group_of[i]]]] |= takers[rows[i]];
	for (int i = 0; i < repeats.ngroups; i++)
		rows[i] = rows[repeats.first_row[i]];
	return repeats.ngroups;
}

/* The first call of a team does the work of all. */
void
weir_shared_set_add(Aggregator *call, const CallInput *all)
{
	Team *team = ((const Kept *) call->detail)->team;
	CallInput input = *all;
	uint32 *takers;
	int32 *rows;
	int count;

	if (team == NULL || team->takers == NULL)
		return;
	takers = team->takers;
	team->takers = NULL;
	input.args = team->args;
	rows = palloc(input.nrows * sizeof(int32));
	count = choose_rows(call, input, takers, rows);

	/* One round does it, unless ids differ because CREATE OR REPLACE has removed a first sharer. */
	while (count > 0)
	{
		Slice *keys = weir_kept_encode_rows(call, &input, rows, count);
		NewValue *values = palloc(count * sizeof(NewValue));
		int left = 0;

		for (int i = 0; i < count; i++)
		{
			int row = rows[i];
			char *cell = weir_input_cell(&input, input.group_of[row]);

			values[i] = (NewValue){keys[i], input.args[0].values[row], cell,
								   take_one_id(team, &takers[row], cell, keys[i])};
			rows[left] = row;
			left += takers[row] != 0;
		}
		add_values(team, values, count);
		count = left;
	}
}

static void
copy_to_list(void *arg, Slice key)
{
	const Aggregator *call = arg;
	const Kept *kept = call->detail;
	Slice id = WEIR_SLICE(key.data, sizeof(int64));
	Slice stored = weir_store_copy(kept->former_set, key);
	Packet packet;

	if (key.len > id.len)
	{
		if (has_bit(call, stored))
			weir_list_add(kept->lists, id, weir_slice_after(key, id.len), 1, 0);
		return;
	}
	packet = open_packet(call->site, stored);
	for (int i = 0, at = 1; i < packet.count; i++)
	{
		Slice stripped = next_in_packet(&packet, &at);
		char room[SHORT_ITEM_BYTES] = {0};
		Slice item = WEIR_SLICE(memcpy(room, stripped.data, stripped.len), sizeof(room));

		if (!has_bit(call, WEIR_SLICE(stripped.data + stripped.len, packet.bits_len)))
			continue;
		item.len = weir_row_decode(kept->format, item, kept->values, kept->isnull);
		weir_list_add(kept->lists, id, item, 1, 0);
	}
}

void
weir_shared_set_leave(Aggregator *call)
{
	Space *set = ((const Kept *) call->detail)->former_set;

	weir_store_each(set, copy_to_list, call);
	if (call == llast(call->site->sharers))
		weir_store_abandon(set);
}
