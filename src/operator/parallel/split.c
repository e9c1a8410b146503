/*
 * split.c
 *		Whether a node's rows can be divided among workers, and by what.
 *
 * Nothing here is stored, and state is never laid out by share.  So the number of
 * shares, and the way that rows are divided, can differ from one lap to the next.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "batch/flat.h"
#include "operator/parallel/split.h"

/* What a node's expressions do that another process cannot do as well. */
typedef struct Hazards
{
	Oid function; /* that is not parallel safe */
	Oid table;	  /* that is foreign, or has policies, which may call anything */
	bool reads_tables;
} Hazards;

static bool is_safe(Oid function);

/* The catalog calls every aggregate immutable, whatever it is made of. */
static bool
has_safe_parts(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form;
	bool safe;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	safe = is_safe(form->aggtransfn) && is_safe(form->aggfinalfn) && is_safe(form->aggcombinefn) &&
		   is_safe(form->aggserialfn) && is_safe(form->aggdeserialfn) &&
		   is_safe(form->aggmtransfn) && is_safe(form->aggminvtransfn) &&
		   is_safe(form->aggmfinalfn);
	ReleaseSysCache(tuple);
	return safe;
}

/*
 * Most functions are PARALLEL UNSAFE only for want of a label.  One that is immutable has
 * promised all that a deputy needs, since that has none of a parallel worker's other limits.
 */
static bool
is_safe(Oid function)
{
	if (!OidIsValid(function) || func_parallel(function) == PROPARALLEL_SAFE)
		return true;
	if (get_func_prokind(function) == PROKIND_AGGREGATE)
		return has_safe_parts(function);
	return func_volatile(function) == PROVOLATILE_IMMUTABLE;
}

static bool
note_function(Oid function, void *context)
{
	Hazards *hazards = context;

	if (!is_safe(function))
		hazards->function = function;
	hazards->reads_tables |=
		function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
	return false;
}

static bool
find_hazards(Node *node, Hazards *hazards)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_hazards, hazards,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (!IsA(node, RangeTblEntry))
	{
		check_functions_in_node(node, note_function, hazards);
		return expression_tree_walker(node, find_hazards, hazards);
	}
	if (entry->rtekind == RTE_RELATION)
	{
		hazards->reads_tables = true;
		if (entry->relkind == RELKIND_FOREIGN_TABLE ||
			check_enable_rls(entry->relid, InvalidOid, true) == RLS_ENABLED)
			hazards->table = entry->relid;
	}
	return false;
}

static List *
expressions_of(const PlanNode *node)
{
	const MapNode *map = (const MapNode *) node;
	const AggregateNode *grouping = (const AggregateNode *) node;
	List *calls = NIL;

	if (node->kind == NODE_MAP)
		return list_make3(map->filters, map->outputs, map->query);
	if (node->kind == NODE_OVER)
		return ((const OverNode *) node)->functions;
	if (weir_node_is_join(node))
		return list_make1(((const JoinNode *) node)->condition);
	for (int i = 0; weir_node_is_grouping(node) && i < grouping->ncalls; i++)
		calls = lappend(calls, grouping->calls[i].aggref);
	return calls;
}

static Split
barred(const char *obstacle)
{
	return (Split){SPLIT_BARRED, obstacle};
}

static Split
by_key(const PlanNode *node, int nkeys, const int *left, const int *right)
{
	Split split = {SPLIT_BY_KEY};

	if (nkeys == 0)
		return barred("it has no key");
	for (int i = 0; i < node->ninputs; i++)
		split.keys[i] = weir_row_format(node->inputs[i]->desc, nkeys, i == 0 ? left : right);
	return split;
}

static Split
by_bytes(TupleDesc input)
{
	return (Split){SPLIT_BY_BYTES, .keys = {weir_row_format(input, input->natts, NULL)}};
}

/* Under fill, the windows of one series have a list in common. */
static Split
by_series(const AggregateNode *grouping)
{
	const ColumnTraits *traits = grouping->node.inputs[0]->traits;
	int base = traits[grouping->deadline.column].base;
	int *keys = palloc(grouping->nkeys * sizeof(int));
	int nkeys = 0;

	for (int key = 0; key < grouping->nkeys; key++)
		if (key != grouping->deadline.column && (base == 0 || traits[key].base != base))
			keys[nkeys++] = key;
	return by_key(&grouping->node, nkeys, keys, NULL);
}

static Split
split_state(const PlanNode *node)
{
	const AggregateNode *grouping = (const AggregateNode *) node;
	const JoinNode *join = (const JoinNode *) node;
	const RankNode *rank = (const RankNode *) node;
	const DedupNode *dedup = (const DedupNode *) node;
	const OverNode *over = (const OverNode *) node;

	switch (node->kind)
	{
		case NODE_MAP:
			return ((const MapNode *) node)->remember ? by_bytes(node->inputs[0]->desc)
													  : (Split){SPLIT_ANYWHERE};
		case NODE_AGGREGATE:
			return grouping->fill ? by_series(grouping) : by_key(node, grouping->nkeys, NULL, NULL);
		case NODE_HOP:
		case NODE_SESSION:
			return by_key(node, grouping->nkeys, NULL, NULL);
		case NODE_JOIN:
		case NODE_NEIGHBOUR:
			return by_key(node, join->nkeys, join->sides[0].keys, join->sides[1].keys);
		case NODE_ASOF:
			return (Split){SPLIT_WHEN_DUE};
		case NODE_RANK:
			return by_key(node, rank->npartition, rank->partition, NULL);
		case NODE_DEDUP:
			return by_key(node, dedup->nkeys, dedup->keys, NULL);
		case NODE_OVER:
			return by_key(node, over->npartition, over->partition, NULL);
		case NODE_EXPIRE:
		case NODE_CLOCK:
		case NODE_ORDER:
			return barred("it keeps all its rows in one order");
		case NODE_WORK:
		case NODE_RECURSION:
			return barred("it is part of a recursion");
		case NODE_INPUT:
		case NODE_GATE:
		case NODE_UNION:
		case NODE_ONCE:
		case NODE_SETOP:
			break;
	}
	return (Split){SPLIT_NEEDLESS};
}

static Split
split_node(const PlanNode *node, bool in_recursion, bool in_group)
{
	Split split = split_state(node);
	bool has_records = !weir_flat_can_hold(node->desc);
	Hazards hazards = {0};

	if (split.kind == SPLIT_NEEDLESS || split.kind == SPLIT_BARRED)
		return split;
	for (int i = 0; i < node->ninputs; i++)
		has_records |= !weir_flat_can_hold(node->inputs[i]->desc);
	find_hazards((Node *) expressions_of(node), &hazards);

	if (in_recursion)
		return barred("it is part of a recursion");
	if (has_records)
		return barred("it has values of type record");
	if (OidIsValid(hazards.function))
		return (Split){SPLIT_BARRED,
					   psprintf("%s is neither IMMUTABLE nor PARALLEL SAFE",
								format_procedure(hazards.function)),
					   hazards.function};
	if (OidIsValid(hazards.table))
		return barred(psprintf(get_rel_relkind(hazards.table) == RELKIND_FOREIGN_TABLE
								   ? "\"%s\" is a foreign table"
								   : "\"%s\" has row security",
							   get_rel_name(hazards.table)));
	if (in_group && hazards.reads_tables)
		return barred("it may read what its group has just written");
	return split;
}

Split *
weir_split_plan(const ViewPlan *plan, bool in_group)
{
	Split *splits = palloc(plan->nnodes * sizeof(Split));

	/* By node, the working tables beneath it whose recursions are above it. */
	Bitmapset **open = palloc0(plan->nnodes * sizeof(Bitmapset *));

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		for (int i = 0; i < node->ninputs; i++)
			open[id] = bms_add_members(open[id], open[node->inputs[i]->id]);
		if (node->kind == NODE_WORK)
			open[id] = bms_add_member(open[id], id);
		if (node->kind == NODE_RECURSION)
			open[id] = bms_del_member(open[id], node->inputs[0]->id);
		splits[id] = split_node(node, !bms_is_empty(open[id]), in_group);
	}
	return splits;
}

/* Mixed again, or the keys of a share would crowd into a part of each hash table. */
static inline uint8
bucket_of(uint32 hash)
{
	return (uint8) (murmurhash32(hash) % WEIR_BUCKETS);
}

uint8 *
weir_split_rows(const Split *split, int input, const Batch *batch, bool vectorize)
{
	const RowFormat *format = split->keys[input];
	uint8 *buckets = palloc(batch->nrows);
	RowGroups groups;

	if (split->kind == SPLIT_BY_BYTES)
	{
		StringInfo bytes = makeStringInfo();

		for (int row = 0; row < batch->nrows; row++)
		{
			resetStringInfo(bytes);
			weir_row_encode_at(format, batch, row, bytes);
			buckets[row] = bucket_of(hash_bytes((unsigned char *) bytes->data, bytes->len));
		}
		return buckets;
	}
	weir_row_group(format, batch, vectorize, &groups);
	for (int row = 0; row < batch->nrows; row++)
	{
		int group = groups.group_of[row];
		int first = groups.first_row[group];

		buckets[row] =
			first < row ? buckets[first] : bucket_of(weir_row_hash(format, groups.keys[group]));
	}
	return buckets;
}

static int
compare_fuller_first(const void *a, const void *b, void *arg)
{
	const int32 *bucket_rows = arg;

	return bucket_rows[*(const uint8 *) b] - bucket_rows[*(const uint8 *) a];
}

/*
 * A deal lasts as long as its largest share, and by hash alone even a thousand equal keys would
 * often split 53 to 47.  So the fullest bucket that is left goes to the share with the fewest rows.
 */
void
weir_split_buckets(Deal *deal, const int32 *bucket_rows)
{
	int32 *share_rows = palloc0(deal->nshares * sizeof(int32));
	uint8 buckets[WEIR_BUCKETS];

	for (int i = 0; i < WEIR_BUCKETS; i++)
		buckets[i] = (uint8) i;
	qsort_arg(buckets, WEIR_BUCKETS, sizeof(uint8), compare_fuller_first,
			  unconstify(int32 *, bucket_rows));
	for (int i = 0; i < WEIR_BUCKETS; i++)
	{
		int least = 0;

		for (int share = 1; share < deal->nshares; share++)
			if (share_rows[share] < share_rows[least])
				least = share;
		deal->share_of[buckets[i]] = (uint8) least;
		share_rows[least] += bucket_rows[buckets[i]];
	}
}
