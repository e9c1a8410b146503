/*
 * summary.c
 *		What each step stores beside its records, so that a load need not read the runs.
 *
 * It is a series of varints:
 *
 *		the last id, and the number of entries
 *		a number of owners, and the bytes of each
 *		for each stretch of slices that were saved together: how many, and by how
 *			many rows their part of the journal begins after its first
 *		the last run's number, the hand, a number of runs, and the fields of each
 *
 * That is a dozen bytes for a small view, and some hundreds for a large one.
 */
#include "postgres.h"

#include "state/store_internal.h"

static void
put(StringInfo out, int64 number)
{
	enlargeStringInfo(out, WEIR_VARINT_MAX_BYTES);
	out->len = (int) (weir_varint_write(out->data + out->len, number) - out->data);
}

static int64
take(Slice *in, int64 least, int64 greatest)
{
	uint64 number;
	const char *rest = weir_varint_read(in->data, in->data + in->len, &number);

	if (rest == NULL || (int64) number < least || (int64) number > greatest)
		weir_record_damaged("The summary of its last step is malformed.");
	*in = WEIR_SLICE(rest, in->data + in->len - rest);
	return (int64) number;
}

static void
write_run(const Run *run, StringInfo out)
{
	put(out, run->number);
	put(out, run->from);
	put(out, run->upto);
	put(out, run->first_block);
	put(out, run->end_block);
	put(out, run->absorbs);
	put(out, run->records);
	put(out, run->bytes);
	put(out, run->widest_bytes);
}

Slice
weir_summary_write(const SharedStore *shared)
{
	const StackState *stack = &shared->stack;
	int64 unlisted_bytes = shared->live_bytes;
	int nowners = 0;
	StringInfoData out;

	initStringInfo(&out);
	put(&out, shared->last_id);
	put(&out, shared->count);

	while (unlisted_bytes != 0 && nowners < WEIR_MAX_OWNERS)
		unlisted_bytes -= shared->owner_bytes[nowners++];
	put(&out, nowners);
	for (int i = 0; i < nowners; i++)
		put(&out, shared->owner_bytes[i]);

	for (int first = 0, end = 0; first < WEIR_SLICES; first = end)
	{
		while (end < WEIR_SLICES && shared->unsaved_since[end] == shared->unsaved_since[first])
			end++;
		put(&out, end - first);
		put(&out, shared->unsaved_since[first] - shared->journal.first);
	}

	put(&out, stack->last_number);
	put(&out, stack->hand);
	put(&out, stack->nruns);
	for (int i = 0; i < stack->nruns; i++)
		write_run(&stack->runs[i], &out);
	return WEIR_SLICE_OF(&out);
}

static void
read_run(Run *run, int index, Slice *in)
{
	run->number = take(in, 1, PG_INT64_MAX);
	run->from = take(in, 0, WEIR_HASH_END);
	run->upto = take(in, run->from, WEIR_HASH_END);
	run->first_block = take(in, 0, PG_INT32_MAX);
	run->end_block = take(in, run->first_block, PG_INT32_MAX);
	run->absorbs = take(in, 0, index);
	run->records = take(in, 0, PG_INT64_MAX);
	run->bytes = take(in, 0, PG_INT64_MAX);
	run->widest_bytes = take(in, 0, PG_INT32_MAX);
}

void
weir_summary_read(SharedStore *shared, Slice summary)
{
	StackState *stack = &shared->stack;
	const JournalState *journal = &shared->journal;
	int64 nowners;

	shared->last_id = take(&summary, 0, PG_INT64_MAX);
	shared->count = take(&summary, 0, PG_INT64_MAX);

	nowners = take(&summary, 0, WEIR_MAX_OWNERS);
	for (int i = 0; i < nowners; i++)
	{
		shared->owner_bytes[i] = take(&summary, 0, PG_INT64_MAX / WEIR_MAX_OWNERS);
		shared->live_bytes += shared->owner_bytes[i];
	}

	for (int slice = 0; slice < WEIR_SLICES;)
	{
		int64 count = take(&summary, 1, WEIR_SLICES - slice);
		int64 since = journal->first + take(&summary, 0, journal->last - journal->first);

		while (count-- > 0)
			shared->unsaved_since[slice++] = since;
	}

	stack->last_number = take(&summary, 0, PG_INT64_MAX);
	stack->hand = take(&summary, 0, WEIR_SLICES - 1);
	stack->nruns = take(&summary, stack->hand > 0 ? 1 : 0, WEIR_MAX_RUNS);
	for (int i = 0; i < stack->nruns; i++)
		read_run(&stack->runs[i], i, &summary);
}
