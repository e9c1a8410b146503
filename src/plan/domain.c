/*
 * domain.c
 *		Computes something for each distinct value that some rows have, and joins it back.
 *
 * Whatever depends on outer rows can be planned in this way: begin with their
 * "domain", the distinct values that matter, and plan the rest from there with
 * inner joins and filters, which take any condition.  The domain is a branch of the
 * outer rows' own node, so both sides of the join back see the same values, even
 * volatile or looked-up ones.
 *
 * For "SELECT (SELECT count(*) FROM b WHERE b.x < a.x) FROM a", where a.x is 1, 1 and
 * 5, the domain is 1 and 5.  It is joined to b by the condition, counted by its own
 * value, and each of the three rows of a then finds its count by an equal key.
 *
 * A time among the values keeps its floor on the way.  So where the conditions bound
 * the inner join, the watermark also frees the domain, the groups and the join back.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "batch/value.h"
#include "plan/rewrite/query.h"

/* Has an entry of a range table stand for the first columns of rows that are planned already. */
RangeTblEntry *
weir_plan_given(Planner *planner, const PlanNode *node, int ncolumns)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	List *names = NIL;

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(node->desc, i);

		names = lappend(names, makeString(pstrdup(NameStr(column->attname))));
		entry->coltypes = lappend_oid(entry->coltypes, column->atttypid);
		entry->coltypmods = lappend_int(entry->coltypmods, column->atttypmod);
		entry->colcollations = lappend_oid(entry->colcollations, column->attcollation);
	}

	/* No view's query has such an entry, and nothing but equal() reads its number of tuples. */
	entry->rtekind = RTE_NAMEDTUPLESTORE;
	entry->eref = makeAlias("given", names);
	entry->enrtuples = list_length(planner->given);
	planner->given = lappend(planner->given, unconstify(PlanNode *, node));
	return entry;
}

PlanNode *
weir_plan_given_node(const Planner *planner, const RangeTblEntry *entry)
{
	Assert(entry->rtekind == RTE_NAMEDTUPLESTORE);
	return list_nth(planner->given, (int) entry->enrtuples);
}

/* The parts of some expressions that the rows have columns for.  A Query counts as a subquery. */
List *
weir_plan_held(const Level *level, const Rows *rows, List *exprs)
{
	int unused = list_length(level->query->rtable) + 1;
	List *held = NIL;
	ListCell *cell;

	foreach(cell, weir_plan_vars(weir_plan_bind(rows, (Node *) exprs, unused),
								 bms_make_singleton(unused), NULL))
		held = lappend(held, list_nth(rows->exprs, lfirst_node(Var, cell)->varattno - 1));
	return held;
}

/* 1.0 and 1.00 are equal, yet a subquery can tell them apart.  Their text is a further key. */
static List *
with_spellings(List *values)
{
	List *keys = list_copy(values);
	ListCell *cell;

	foreach(cell, values)
	{
		Node *value = lfirst(cell);

		if (!weir_value_is_exact(weir_value_type(exprType(value)), exprCollation(value)))
			keys = lappend(keys, weir_expr_spelling((Expr *) value));
	}
	return keys;
}

/* The values are among those that the rows hold.  The rows are to be joined back afterwards. */
Domain
weir_plan_domain(Level *level, Rows *rows, List *values)
{
	Domain domain = {.keys = with_spellings(values)};
	const int *columns = weir_plan_extend(level, rows, domain.keys);

	/* If the domain turns a late row away, the outer row must not go on, to find nothing. */
	weir_plan_shared_gate(level->planner, rows, columns, list_length(domain.keys));
	rows->shared = true;
	domain.rows = weir_plan_distinct(level, *rows, domain.keys, NIL);
	domain.rows.shared = true;
	return domain;
}

/* Joins outer rows to others that were planned from their domain, and still hold its keys. */
Rows
weir_plan_join_back(Level *level, Rows outer, const Domain *domain, Rows inner, JoinType type)
{
	return weir_plan_join(level, outer, inner,
						  &(JoinClause){.type = type, .same = {domain->keys, domain->keys}});
}

/* The left rows, each with the values of the right rows that it matches; then the right rows. */
static Rows
full_join_by_pairs(Level *level, Rows left, const Domain *lefts, Rows right,
				   const JoinClause *inner)
{
	List *values = weir_plan_vars((Node *) inner->conditions, inner->right, NULL);
	Domain rights = weir_plan_domain(level, &right, list_concat_unique(values, inner->same[1]));
	Rows pairs = weir_plan_join(level, lefts->rows, rights.rows, inner);
	List *paired = list_make1(makeBoolConst(true, false));
	JoinClause clause = {.type = JOIN_FULL};
	Rows rows;

	/* Without the constant, a left row that has no pair would match right values that are NULL. */
	clause.same[1] = list_concat(paired, rights.keys);
	clause.same[0] = weir_plan_copy_values(level, &pairs, clause.same[1]);
	rows = weir_plan_join_back(level, left, lefts, pairs, JOIN_LEFT);
	for (int i = left.node->desc->natts; i < rows.node->desc->natts; i++)
		if (!list_member(clause.same[0], list_nth(rows.exprs, i)))
			lfirst(list_nth_cell(rows.exprs, i)) = NULL;
	return weir_plan_join(level, rows, right, &clause);
}

/*
 * Plans a join, other than an inner one, whose condition the operator cannot take:
 * one that has a subquery over both sides, say, or that moves with the clock.  An
 * inner join finds the pairs of values that pass it.
 */
Rows
weir_plan_join_by_pairs(Level *level, Rows left, Rows right, const JoinClause *clause)
{
	Domain domain = weir_plan_domain(
		level, &left,
		weir_plan_held(level, &left, list_concat_copy(clause->conditions, clause->same[0])));
	JoinClause inner = {JOIN_INNER, clause->conditions, clause->right,
						.same = {clause->same[0], clause->same[1]}};
	JoinClause back = {clause->type, .same = {domain.keys, domain.keys}, .marks = clause->marks};

	if (clause->type == JOIN_FULL)
		return full_join_by_pairs(level, left, &domain, right, &inner);
	return weir_plan_join(level, left, weir_plan_join(level, domain.rows, right, &inner), &back);
}
