/*
 * catalog.c
 *		Aggregates whose state is their own transition state, saved between batches.
 *
 * This serves input without withdrawals.  A group's state is loaded and saved
 * once a batch, and only one is in its working form at a time, since a sketch
 * can be far larger there than when it is saved.
 */
#include "postgres.h"

#include "access/transam.h"

#include "operator/aggregate/transition.h"

static void
add_rows(Aggregator *call, const CallInput *input)
{
	int32 *first = memset(palloc(input->ncells * sizeof(int32)), -1, input->ncells * sizeof(int32));
	int32 *next = palloc(input->nrows * sizeof(int32));
	Datum values[FUNC_MAX_ARGS];
	bool isnull[FUNC_MAX_ARGS];

	/* Chain the rows of each group, in their order. */
	for (int i = input->nrows - 1; i >= 0; i--)
	{
		int group = input->group_of[weir_input_row(input, i)];

		next[i] = first[group];
		first[group] = i;
	}
	for (int group = 0; group < input->ncells; group++)
	{
		Slice *saved = weir_cell_varying(call, weir_input_cell(input, group));

		if (first[group] < 0)
			continue;
		weir_transition_begin(call->detail, *saved);
		for (int i = first[group]; i >= 0; i = next[i])
		{
			int row = weir_input_row(input, i);

			for (int arg = 0; arg < call->args->natts; arg++)
			{
				values[arg] = input->args[arg].values[row];
				isnull[arg] = weir_column_isnull(&input->args[arg], row);
			}
			weir_transition_add(call->detail, values, isnull);
		}
		*saved = weir_transition_save(call->detail);
	}
}

static void
combine_states(Aggregator *call, char *cell, char *later)
{
	Slice *saved = weir_cell_varying(call, cell);
	Slice other = *weir_cell_varying(call, later);

	if (saved->len == 0)
		*saved = other;
	else if (other.len > 0)
	{
		weir_transition_begin(call->detail, *saved);
		weir_transition_combine(call->detail, other);
		pfree(unconstify(char *, saved->data));
		*saved = weir_transition_save(call->detail);
	}
}

static Datum
final_state(Aggregator *call, char *cell, bool *isnull)
{
	weir_transition_begin(call->detail, *weir_cell_varying(call, cell));
	return weir_transition_final(call->detail, isnull);
}

bool
weir_call_catalog(Aggregator *call, Form_pg_aggregate form)
{
	static const Strategy strategy = {
		.nvarying = 1, .add = add_rows, .combine = combine_states, .final = final_state};
	bool internal = form->aggtranstype == INTERNALOID;

	/* PostgreSQL's own serialized states come, go and change between majors. */
	if (internal && (form->aggserialfn < FirstNormalObjectId || !OidIsValid(form->aggcombinefn)))
		return false;
	if (call->site->mergeable && !OidIsValid(form->aggcombinefn))
		return false;

	call->strategy = &strategy;
	call->detail = weir_transition_create(call, form);
	call->traits.add_can_fail = true;
	call->traits.combine_can_fail = true;
	call->traits.final_can_fail = internal || OidIsValid(form->aggfinalfn);
	return true;
}
