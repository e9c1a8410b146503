/*
 * fingerprint.c
 *		The hash that release 0.1 stored with a view's state.
 *
 * It is asked for once in the life of such a view, to make sure that the state
 * is that of this very plan before a manifest is written for it.  It must stay
 * as it is.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"

#include "plan/meaning.h"

static bool
stores_columns(const ViewPlan *plan, const PlanNode *node)
{
	if (node->kind == NODE_INPUT)
		return plan->inputs[((const InputNode *) node)->input].kind != INPUT_STREAM;
	return node->kind != NODE_MAP || ((const MapNode *) node)->remember ||
		   node == weir_plan_root(plan);
}

static uint64
hash_columns(uint64 hash, const PlanNode *node)
{
	bool fills_all = node->kind == NODE_INPUT || weir_node_is_grouping(node);

	for (int i = 0; i < node->desc->natts; i++)
		hash = hash_combine64(hash, TupleDescAttr(node->desc, i)->attlen * 2 +
										(fills_all || bms_is_member(i, node->read)));
	return hash;
}

static uint64
hash_calls(uint64 hash, const AggregateNode *aggregate)
{
	hash = hash_combine64(hash_combine64(hash, aggregate->size), aggregate->slide);
	for (int i = 0; i < aggregate->ncalls; i++)
	{
		const Aggref *aggref = aggregate->calls[i].aggref;

		if (aggref->aggfnoid < FirstGenbkiObjectId)
		{
			const char *name = get_func_name(aggref->aggfnoid);

			hash = hash_bytes_extended((const unsigned char *) name, (int) strlen(name), hash);
		}
		hash = hash_combine64(hash, list_length(aggref->aggdistinct));
	}
	return hash;
}

int64
weir_plan_fingerprint(const ViewPlan *plan)
{
	uint64 hash = 0;

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];
		bool remembers = node->kind == NODE_MAP && ((const MapNode *) node)->remember;

		hash = hash_combine64(hash, node->kind * 4 + remembers * 2 + node->updating);
		for (int i = 0; i < node->ninputs; i++)
		{
			hash = hash_combine64(hash, node->inputs[i]->id);
			if (node->kind != NODE_MAP || remembers)
				hash = hash_columns(hash, node->inputs[i]);
		}
		if (stores_columns(plan, node))
			hash = hash_columns(hash, node);
		if (weir_node_is_grouping(node))
			hash = hash_calls(hash, (const AggregateNode *) node);
	}
	return (int64) hash;
}
