/*
 * revision.c
 *		Takes a pipeline's operators through the chores of a changed definition.
 *
 * runtime/revise.c says in which order, and lifecycle/carry.c which chores there are.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "operator/stage.h"

/* From here on state is kept under another grace.  What is over by the old one stays over. */
static void
change_grace(ManifestEntry *entry, int64 grace, const Progress *progress)
{
	if (entry->grace < grace)
		entry->closed_at = Max(entry->closed_at, weir_time_add(progress->time, -entry->grace));
	entry->grace = grace;
}

void
weir_pipeline_revise(Pipeline *pipeline)
{
	const ViewPlan *plan = pipeline->plan;
	const WeirOp *root = pipeline->stages[plan->nnodes - 1].op;

	change_grace(weir_store_entry(root->store, plan->nnodes), weir_plan_grace(plan),
				 &root->progress);
	for (int id = plan->nnodes - 1; id >= 0; id--)
	{
		Stage *stage = &pipeline->stages[id];
		WeirOp *op = stage->op;

		if (weir_node_has_state(op->node))
		{
			change_grace(op->entry, weir_node_grace(op->node), &op->progress);
			if (op->entry->chores & (CHORE_TIMERS | CHORE_RECAST))
				weir_stage_call(pipeline, id, op->methods->revise, 0, NULL);
			stage->replays |= weir_manifest_has_new_calls(op->entry);
		}
		for (int i = 0; i < op->node->ninputs; i++)
			pipeline->stages[op->node->inputs[i]->id].replays |= stage->replays;

		/* An old event is to be as late as its mark says, and a repeated row not late at all. */
		op->progress = WEIR_NO_PROGRESS;
	}
	pipeline->replaying = true;
}

bool
weir_pipeline_replays(const Pipeline *pipeline, int input)
{
	return pipeline->stages[pipeline->inputs[input].node].replays;
}

struct Refill
{
	Pipeline *pipeline;
	const PlanNode *target;
	int input; /* of the target */
	BatchBuilder *rows;
};

const PlanNode *
weir_refill_source(const WeirOp *op, int input)
{
	const PlanNode *node = op->node->inputs[input];

	return weir_node_applies_keep(node) &&
				   (weir_store_entry(op->store, node->id)->chores & CHORE_START)
			   ? node->inputs[0]
			   : node;
}

static void
flush_refill(Refill *refill)
{
	if (weir_builder_rows(refill->rows) > 0)
		weir_stage_call(refill->pipeline, refill->target->id, NULL, refill->input,
						weir_builder_batch(refill->rows));
	weir_builder_reset(refill->rows);
}

void
weir_refill_row(Refill *refill, Datum *values, bool *isnull, int64 copies)
{
	const ExpireNode *expire = (const ExpireNode *) refill->target;

	/* Its time was not stored if nothing read it then. */
	if (weir_node_applies_keep(refill->target) && isnull[expire->column])
	{
		const WeirOp *op = refill->pipeline->stages[expire->node.id].op;
		const Floor *floor = expire->node.inputs[0]->traits[expire->column].floor;
		int64 now = weir_store_entry(op->store, refill->pipeline->plan->nnodes)->undated_at;

		isnull[expire->column] = false;
		values[expire->column] = weir_time_to_datum(
			weir_floor_at(weir_floor_prepare(floor), now),
			getBaseType(TupleDescAttr(expire->node.desc, expire->column)->atttypid));
	}
	for (; copies > 0; copies--)
	{
		CHECK_FOR_INTERRUPTS();
		if (weir_builder_add(refill->rows, values, isnull, 1))
			flush_refill(refill);
	}
}

static void
refill_operator(Pipeline *pipeline, WeirOp *op)
{
	for (int i = 0; i < op->node->ninputs; i++)
	{
		const PlanNode *input = op->node->inputs[i];
		bool expires = weir_refill_source(op, i) != input;
		Refill refill = {pipeline, expires ? input : op->node, expires ? 0 : i,
						 weir_builder_create(input->desc)};

		op->methods->recall(op, i, &refill);
		flush_refill(&refill);
		weir_builder_free(refill.rows);
	}
}

/* From the root down: after two changes in a row, one that repeats may be fed by another. */
void
weir_pipeline_repeat(Pipeline *pipeline)
{
	const ViewPlan *plan = pipeline->plan;

	pipeline->replaying = false;
	for (int id = plan->nnodes - 1; id >= 0; id--)
	{
		WeirOp *op = pipeline->stages[id].op;

		if (op->entry->chores & CHORE_REPEAT)
			weir_stage_call(pipeline, id, op->methods->repeat, 0, NULL);
		if (op->entry->chores & CHORE_REFILL)
			refill_operator(pipeline, op);
	}
	weir_stages_drain(pipeline);
	weir_stages_begin_lap(pipeline);
}
