/*
 * stack.c
 *		A store's runs, from the oldest to the newest, and how they are merged.
 *
 * A lookup asks the runs from the newest down, and takes the first answer.
 *
 * Nothing is done at once.  The checkpoint's hand goes round the hashes, and each
 * lap makes a run.  A merge goes through the hashes in the same way: its output
 * stands just above its inputs, and answers for the hashes that it has passed,
 * while they answer for the rest and lose their blocks as it goes.
 *
 *		hash	0						  2^32
 *		run 9	=========>						the lap under way
 *		run 7	===========================
 *		run 8	================>				absorbs 5 and 6
 *		run 6					 ==========
 *		run 5					 ==========
 *		run 2	===========================
 *
 * Here a key with a small hash is looked for in runs 9, 7, 8 and 2, and one with a
 * large hash in 7, 6, 5 and 2.  It is a run's place in the stack that says how new its
 * records are, and not its number: 8 was begun after 7, but holds what is older.
 *
 * For each byte that is saved, every merge reads a few.  So a step's cost follows
 * its changes however large the runs are, and merges still end before the next
 * of their size is due.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shared/shared.h"
#include "state/stack.h"

/* So many runs of about one size are merged.  More cost less to write, and more to search. */
#define FAN_IN 4
#define FAN_IN_UNREAD 8

/*
 * From this mean size on, records are few for their bytes.  Their filters are then cheap: they are
 * made in good time, and so many times as large, and let more runs wait for a merge.
 */
#define WIDE_RECORD_BYTES 512
#define WIDE_FILTER_TIMES 4

/* A smaller state writes the same few pages again and again, which costs less than packing. */
#define PACKED_FROM_BYTES (16 * 1024 * 1024)

/* The bytes that a merge reads for each that is saved. */
#define MERGE_PACE 3

/* Less is not worth a run of its own, nor a turn of the merges. */
#define SMALL_BYTES (256 * 1024)

/* What any step may spend on runs that are mostly garbage. */
#define TIDYING_BYTES (1024 * 1024)

typedef struct MergeInput
{
	RunReader reader; /* unused for the entries */
	Record head;
	bool ended;
	bool taken; /* head has been returned or superseded */
} MergeInput;

/* Goes through some runs, and some entries that are newer than those, in order. */
typedef struct Merger
{
	int nruns;
	MergeInput inputs[WEIR_MAX_RUNS + 1];
	const HashedEntry *entries;
	int nentries; /* that are left */
	int64 read_bytes;
	int64 entry_bytes; /* of those, from the entries */
} Merger;

static void
begin_merger(Merger *merger, Stack *stack, Run *runs, int nruns, const HashedEntry *entries,
			 int nentries)
{
	merger->nruns = nruns;
	merger->entries = entries;
	merger->nentries = nentries;
	merger->read_bytes = 0;
	merger->entry_bytes = 0;
	for (int i = 0; i <= nruns; i++)
	{
		merger->inputs[i] = (MergeInput){.taken = true};
		if (i < nruns)
			weir_run_read(&merger->inputs[i].reader, &stack->access, &runs[i]);
	}
}

/* The tombstone of an entry that no run has would hide nothing. */
static inline bool
next_entry(Merger *merger, Record *record)
{
	while (merger->nentries > 0)
	{
		const Entry *entry = merger->entries->entry;

		if (merger->nentries > WEIR_PREFETCH_ENTRIES)
		{
			weir_entry_prefetch(merger->entries[WEIR_PREFETCH_ENTRIES].entry);
			weir_entry_prefetch_rest(merger->entries[WEIR_PREFETCH_ENTRIES / 4].entry);
		}
		merger->entries++;
		merger->nentries--;
		if (!entry->deleted || entry->stored)
		{
			*record = weir_entry_record(entry);
			merger->entry_bytes += entry->key_len + entry->value_len + WEIR_RECORD_OVERHEAD_BYTES;
			return true;
		}
	}
	return false;
}

/* The newest record of the next key, valid until the next call; or NULL. */
static const Record *
next_record(Merger *merger)
{
	MergeInput *last = &merger->inputs[merger->nruns];
	MergeInput *least = NULL;

	for (MergeInput *input = last; input >= merger->inputs; input--)
	{
		int order;

		if (input->taken)
		{
			input->taken = false;
			input->ended = input == last ? !next_entry(merger, &input->head)
										 : !weir_run_next(&input->reader, &input->head);

			/* At the end, head still points into a block that has been freed. */
			if (!input->ended)
				merger->read_bytes += input->head.key.len + weir_record_value_len(&input->head) +
									  WEIR_RECORD_OVERHEAD_BYTES;
		}
		if (input->ended)
			continue;

		/* Newer inputs come first, so an equal record is superseded, whenever its turn would be. */
		order = least ? weir_record_order(&input->head, &least->head) : -1;
		if (order < 0)
			least = input;
		else if (order == 0)
			input->taken = true;
	}
	if (least == NULL)
		return NULL;
	least->taken = true;
	return &least->head;
}

void
weir_stack_forget_guides(StackState *state)
{
	for (int i = 0; i < state->nruns; i++)
		weir_run_forget_guide(&state->guides, &state->runs[i]);
}

/* VACUUM FULL and its like move the blocks. */
static inline void
check_guides(Stack *stack)
{
	Oid filenode = weir_run_filenode(&stack->access);

	if (likely(stack->state->guides.filenode == filenode) || stack->access.read_only)
		return;
	weir_stack_forget_guides(stack->state);
	stack->state->guides.filenode = filenode;
}

bool
weir_stack_find(Stack *stack, const EntryKey *key, Record *found)
{
	StackState *state = stack->state;

	check_guides(stack);
	for (int64 i = state->nruns - 1; i >= 0; i--)
	{
		Run *run = &state->runs[i];
		RunAnswer answer;

		if (key->hash < run->from || key->hash >= run->upto)
			continue;
		if ((answer = weir_run_find(&stack->access, run, key, found)) != RUN_SILENT)
			return answer == RUN_FOUND;
	}
	return false;
}

void
weir_stack_warm(const Stack *stack, const uint32 *hashes, int count)
{
	for (int i = 0; i < stack->state->nruns; i++)
		weir_run_warm(&stack->state->runs[i], hashes, count);
}

void
weir_stack_visit(Stack *stack, RecordVisit visit, void *arg)
{
	Merger *merger = palloc(sizeof(Merger));
	const Record *record;

	begin_merger(merger, stack, stack->state->runs, (int) stack->state->nruns, NULL, 0);
	while ((record = next_record(merger)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (record->packed)
		{
			Slice value = weir_record_copy_value(record);

			visit(arg, &(Record){record->hash, record->space, record->key, value});
			pfree(unconstify(char *, value.data));
		}
		else if (record->value.data != NULL)
			visit(arg, record);
	}
}

static inline bool
is_open(const Run *run)
{
	return run->upto < WEIR_HASH_END;
}

/* Whether it is complete, and not being merged into another. */
static bool
is_at_rest(const StackState *state, int index)
{
	for (int i = index; i < state->nruns; i++)
		if (is_open(&state->runs[i]) && i - state->runs[i].absorbs <= index)
			return false;
	return true;
}

static void
remove_runs(StackState *state, int first, int count)
{
	for (int i = first; i < first + count; i++)
	{
		Assert(state->runs[i].first_block == state->runs[i].end_block);
		weir_run_forget_guide(&state->guides, &state->runs[i]);
	}
	state->nruns -= count;
	memmove(&state->runs[first], &state->runs[first + count], (state->nruns - first) * sizeof(Run));
}

static inline bool
has_wide_records(const StackOutlook *outlook)
{
	return outlook->live_bytes >= outlook->live_count * WIDE_RECORD_BYTES;
}

/* Begins a run above those from first up to end, which will take them in and so many records. */
static void
open_run(Stack *stack, const StackOutlook *outlook, int first, int end, int64 records)
{
	StackState *state = stack->state;

	if (state->nruns == WEIR_MAX_RUNS)
		elog(ERROR, "state of a continuous view has too many runs");
	memmove(&state->runs[end + 1], &state->runs[end], (state->nruns - end) * sizeof(Run));
	state->runs[end] = (Run){.number = ++state->last_number, .absorbs = end - first};
	state->nruns++;
	for (int i = first; i < end; i++)
		records += state->runs[i].records;
	if (has_wide_records(outlook))
		records *= WIDE_FILTER_TIMES;
	if (outlook->is_read || (has_wide_records(outlook) && outlook->live_bytes >= PACKED_FROM_BYTES))
		weir_run_begin_guide(&stack->access, &state->runs[end], records);
}

/*
 * Takes an open run up to a hash, or as far as it gets by reading about so many
 * bytes.  If that completes it, its inputs go, and it takes the place of the first.
 * Returns the bytes of the entries that it has saved.
 */
static int64
advance(Stack *stack, const StackOutlook *outlook, int index, const HashedEntry *entries, int count,
		int64 upto, int64 most_bytes)
{
	StackState *state = stack->state;
	Run *run = &state->runs[index];
	int ninputs = (int) run->absorbs;
	int first = index - ninputs;
	Merger *merger = palloc(sizeof(Merger));
	const Record *record;
	RunWriter writer;

	begin_merger(merger, stack, &state->runs[first], ninputs, entries, count);
	weir_run_write(&writer, &stack->access, run,
				   outlook->is_read || outlook->live_bytes >= PACKED_FROM_BYTES);
	while ((record = next_record(merger)) != NULL && record->hash < upto)
	{
		/* Beneath the oldest run there is nothing for a tombstone to hide. */
		if (record->value.data != NULL || first > 0)
			weir_run_add(&writer, record);
		if (merger->read_bytes >= most_bytes)
			upto = (int64) record->hash + 1;
	}
	weir_run_finish(&writer);

	run->upto = upto;
	for (int i = 0; i < ninputs; i++)
	{
		weir_run_cut(&stack->access, &state->runs[first + i], merger->inputs[i].reader.block);
		state->runs[first + i].from = upto;
	}
	if (ninputs > 0)
		weir_test_point("state-compact");
	if (!is_open(run))
	{
		run->absorbs = 0;
		remove_runs(state, first, ninputs + (run->end_block == 0 ? 1 : 0));
	}
	return merger->entry_bytes;
}

/* Of the runs that are complete. */
static int64
total_bytes(const StackState *state)
{
	int64 bytes = 0;

	for (int i = 0; i < state->nruns; i++)
		bytes += is_open(&state->runs[i]) ? 0 : state->runs[i].bytes;
	return bytes;
}

static bool
is_wasteful(const StackState *state, const StackOutlook *outlook, int times)
{
	return total_bytes(state) > times * outlook->live_bytes + SMALL_BYTES;
}

/*
 * Begins a merge if one is due.  Runs of about one size are merged with each other,
 * so that a record is rewritten once for each factor of FAN_IN in the state's size.
 * Only a merge with the oldest run gets rid of tombstones and of what they hide.
 */
static void
plan_merge(Stack *stack, const StackOutlook *outlook)
{
	StackState *state = stack->state;
	bool crowded = state->nruns >= WEIR_MAX_RUNS / 2;
	int fan_in =
		(outlook->is_read && !has_wide_records(outlook)) || crowded ? FAN_IN : FAN_IN_UNREAD;
	int end = 0;

	/* One place is kept for the next lap. */
	if (state->nruns >= WEIR_MAX_RUNS - 1)
		return;
	while (end < state->nruns && is_at_rest(state, end))
		end++;
	if (end > 1 && (is_wasteful(state, outlook, 2) || end >= WEIR_MAX_RUNS * 3 / 4))
	{
		open_run(stack, outlook, 0, end, 0);
		return;
	}

	for (end = (int) state->nruns; end >= fan_in; end--)
	{
		int64 largest = state->runs[end - 1].bytes;
		int first = end;

		for (; first > 0 && is_at_rest(state, first - 1) &&
			   state->runs[first - 1].bytes <= 2 * largest;
			 first--)
			largest = Max(largest, state->runs[first - 1].bytes);
		if (end - first >= fan_in)
		{
			open_run(stack, outlook, first, end, 0);
			return;
		}
	}
}

static void
advance_merges(Stack *stack, const StackOutlook *outlook, int64 bytes)
{
	StackState *state = stack->state;

	/* Downward and past the inputs, so that a merge that ends moves none that is yet to come. */
	for (int i = (int) state->nruns - (state->hand > 0 ? 2 : 1); i >= 0; i--)
	{
		int ninputs = (int) state->runs[i].absorbs;

		if (!is_open(&state->runs[i]))
			continue;
		advance(stack, outlook, i, NULL, 0, WEIR_HASH_END, bytes);
		i -= ninputs;
	}
}

static void
earn(Stack *stack, const StackOutlook *outlook, int64 bytes)
{
	StackState *state = stack->state;

	state->credit_bytes += bytes;
	if (state->credit_bytes < SMALL_BYTES)
		return;
	plan_merge(stack, outlook);
	advance_merges(stack, outlook, state->credit_bytes);
	state->credit_bytes = 0;
}

/*
 * A lap takes in the newest runs if they are small beside it.  If most of the state
 * changes from lap to lap it takes in all, and then there is only ever one.
 */
static void
begin_lap(Stack *stack, const StackOutlook *outlook)
{
	StackState *state = stack->state;
	int64 total = total_bytes(state);
	int64 room = Max(outlook->unsaved_bytes / 4, SMALL_BYTES);
	int first;

	/* The pace should prevent this.  If it has not, a stall is better than an error. */
	if (state->nruns >= WEIR_MAX_RUNS - 1)
	{
		advance_merges(stack, outlook, PG_INT64_MAX);
		if (state->nruns >= WEIR_MAX_RUNS - 1)
			room = total;
	}
	if (total <= 3 * outlook->unsaved_bytes &&
		total + outlook->unsaved_bytes >= outlook->live_bytes * 3 / 2)
		room = total;
	for (first = (int) state->nruns;
		 first > 0 && is_at_rest(state, first - 1) && state->runs[first - 1].bytes <= room; first--)
		room -= state->runs[first - 1].bytes;

	/* At any time the slices have had half a lap, on average, to gather changes. */
	open_run(stack, outlook, first, (int) state->nruns, 2 * outlook->unsaved_count);
}

void
weir_stack_save(Stack *stack, const StackOutlook *outlook, int end, const HashedEntry *entries,
				int count)
{
	StackState *state = stack->state;
	int64 bytes;

	Assert(state->hand < end && end <= WEIR_SLICES);
	check_guides(stack);
	if (state->hand == 0)
		begin_lap(stack, outlook);
	bytes = advance(stack, outlook, (int) state->nruns - 1, entries, count, weir_slice_start(end),
					PG_INT64_MAX);
	state->hand = end % WEIR_SLICES;
	earn(stack, outlook, MERGE_PACE * bytes);

	/* A small run of tombstones must meet what they hide, before the next lap absorbs it. */
	if (state->hand == 0 && is_wasteful(state, outlook, 4))
		plan_merge(stack, outlook);
}

bool
weir_stack_is_untidy(const StackState *state, const StackOutlook *outlook)
{
	return is_wasteful(state, outlook, 4);
}

void
weir_stack_tidy(Stack *stack, const StackOutlook *outlook, int64 deleted_bytes)
{
	check_guides(stack);
	earn(stack, outlook, TIDYING_BYTES + MERGE_PACE * deleted_bytes);
}
