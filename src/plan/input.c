/*
 * input.c
 *		Plans a stream, a continuous view or a followed table in FROM.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/members.h"
#include "catalog/stream.h"
#include "compat.h"
#include "plan/planner.h"

static void
describe_stream(Planner *planner, const StreamOptions *stream, PlanNode *node)
{
	node->grows = true;
	if (stream->time != InvalidAttrNumber)
		node->traits[stream->time - 1] = (ColumnTraits){
			.floor = weir_floor_clock(weir_time_is_integer(stream->time_type) ? CLOCK_INTEGER
																			  : CLOCK_TIMESTAMP),
			.base = ++planner->bases};
	if (stream->position != InvalidAttrNumber)
		node->traits[stream->position - 1] =
			(ColumnTraits){.floor = weir_floor_clock(CLOCK_POSITION), .base = ++planner->bases};

	/* Result rows that change are settled and removed by the one watermark of the stream. */
	if (stream->timeline != InvalidAttrNumber)
		node->traits[stream->timeline - 1].timeline =
			planner->view->options.final || !weir_plan_is_limited(planner) ||
			weir_plan_recall(planner, WEIR_CHOICE_TIMELINES);
}

static void
describe_view(Planner *planner, Oid relid, const ViewPlan *upstream, PlanNode *node)
{
	const PlanNode *root = weir_plan_root(upstream);
	int count = Min(upstream->nresult, node->desc->natts);

	node->updating = root->updating;
	node->grows = root->grows;
	node->single_row = root->single_row;
	node->has_identity = root->single_row;
	for (int i = 0; i < count; i++)
	{
		ColumnTraits *traits = &node->traits[i];

		*traits = root->traits[i];
		traits->timeline = false;
		traits->identity_if_shown = true;
		node->has_identity |= root->has_identity && traits->identity;
	}
	if (weir_plan_lags_watermark(upstream))
	{
		weir_plan_drop_floors(node->traits, count);
		planner->lagging_view = relid;
	}
	weir_plan_renew_bases(planner, node->traits, count);
}

static void
describe_table(Relation table, PlanNode *node)
{
	Bitmapset *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);

	node->updating = true;
	node->has_identity = key != NULL;
	for (int i = 0; i < node->desc->natts; i++)
	{
		node->traits[i].identity = bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, key);
		node->traits[i].identity_if_shown = true;
	}
}

static TupleDesc
with_tableoid(TupleDesc own)
{
	TupleDesc desc = CreateTemplateTupleDesc(own->natts + 1);

	for (int i = 1; i <= own->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) i, own, (AttrNumber) i);
	weir_members_describe_column(desc, own->natts);
	return desc;
}

/* The plan's input for a relation, made on first use. */
PlannedInput *
weir_plan_source(Planner *planner, Oid relid, bool only)
{
	const StreamOptions *stream = weir_stream_options(relid);
	InputKind kind = stream ? INPUT_STREAM : weir_is_view(relid) ? INPUT_VIEW : INPUT_TABLE;
	PlannedInput *source;
	Relation relation;
	TupleDesc desc;
	PlanNode *node;
	ListCell *cell;

	only &= kind == INPUT_TABLE;
	foreach(cell, planner->inputs)
	{
		source = lfirst(cell);
		if (source->input.relid == relid && source->input.only == only)
			return source;
	}

	relation = table_open(relid, AccessShareLock);
	desc = kind == INPUT_TABLE ? with_tableoid(RelationGetDescr(relation))
							   : CreateTupleDescCopy(RelationGetDescr(relation));
	node = weir_plan_node(NODE_INPUT, sizeof(InputNode), NIL, desc->natts);
	node->desc = desc;
	if (kind == INPUT_STREAM)
		describe_stream(planner, stream, node);
	else if (kind == INPUT_VIEW)
		describe_view(planner, relid, weir_plan_upstream(planner, relid), node);
	else
		describe_table(relation, node);
	table_close(relation, NoLock);

	source = palloc0(sizeof(PlannedInput));
	source->input = (PlanInput){.kind = kind, .relid = relid, .only = only, .time.column = -1};
	if (kind == INPUT_TABLE)
		source->input.time = weir_plan_table_time(planner, relid, node);
	source->node = (InputNode *) node;
	source->node->input = list_length(planner->inputs);
	source->node->is_stream = kind == INPUT_STREAM;
	planner->inputs = lappend(planner->inputs, source);
	return source;
}

static void
check_entry(const RangeTblEntry *entry, List *vars)
{
	const char *name = get_rel_name(entry->relid);
	ListCell *cell;

	if (entry->tablesample)
		weir_plan_refuse(psprintf("TABLESAMPLE on \"%s\"", name),
						 "Filter on a hash of a column instead.");
	if (entry->securityQuals != NIL)
		weir_plan_refuse(
			psprintf("following \"%s\", whose row security applies to the owner,", name),
			"Let the table's owner own the view, or look the table up from a stream.");
	foreach(cell, vars)
	{
		const Var *var = lfirst(cell);
		bool is_table = !weir_is_stream(entry->relid) && !weir_is_view(entry->relid);

		if (var->varattno < 0 && !(is_table && var->vartype == REGCLASSOID))
			weir_plan_refuse(
				psprintf("a system column of \"%s\"", name),
				is_table && var->varattno == TableOidAttributeNumber
					? "Write tableoid::regclass, since a restore changes the numbers."
					: "Use the relation's own columns; a stream can have a position column.");
	}
}

static bool
uses_column(List *vars, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, vars)
		if (lfirst_node(Var, cell)->varattno == attnum || lfirst_node(Var, cell)->varattno == 0)
			return true;
	return false;
}

/* A virtual generated column arrives as NULL.  Puts its value in its place, if it is used. */
static void
compute_virtual_columns(Level *level, Rows *rows, Index rti, List *vars, List *used)
{
	const RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);
	Relation relation = table_open(entry->relid, AccessShareLock);
	List *columns = NIL;
	bool any = false;

	for (int i = 0; i < list_length(vars); i++)
	{
		Node *column = list_nth(vars, i);

		if (column == NULL)
			column = (Node *) makeNullConst(INT4OID, -1, InvalidOid);
		else if (castNode(Var, column)->varattno > 0 &&
				 weir_generated_is_virtual(get_attgenerated(entry->relid, (AttrNumber) (i + 1))) &&
				 uses_column(used, (AttrNumber) (i + 1)))
		{
			column = weir_generation_expression(relation, i + 1);
			ChangeVarNodes(column, 1, (int) rti, 0);
			check_entry(entry, weir_plan_vars(column, NULL, NULL));
			any = true;
		}
		columns = lappend(columns, column);
	}
	table_close(relation, NoLock);
	if (any)
		*rows = weir_plan_project(level, (Rows){rows->node, vars, false}, columns);
}

Rows
weir_plan_relation(Level *level, Index rti)
{
	const RangeTblEntry *entry = rt_fetch(rti, level->query->rtable);
	List *used = weir_plan_vars((Node *) level->query, bms_make_singleton((int) rti), NULL);
	Rows rows = {0};
	List *vars = NIL;
	const PlannedInput *source;

	check_entry(entry, used);
	source = weir_plan_source(level->planner, entry->relid, !entry->inh);
	rows.node = &source->node->node;
	for (int i = 0; i < rows.node->desc->natts; i++)
		vars = lappend(vars, TupleDescAttr(rows.node->desc, i)->attisdropped
								 ? NULL
								 : weir_plan_column_var(rows.node, i, (int) rti));
	if (source->input.kind == INPUT_TABLE)
		llast_node(Var, vars)->varattno = TableOidAttributeNumber;
	compute_virtual_columns(level, &rows, rti, vars, used);
	weir_plan_name_columns(level, &rows, rti, vars);
	return rows;
}
