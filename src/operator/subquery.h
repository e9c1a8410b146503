/*
 * subquery.h
 *		Runs a query over batches with PostgreSQL's planner and executor.
 *
 * The executor is started once a step and rewound for each run, so a table that
 * it hashes is read once a step.  It has a resource owner of its own, and a run
 * may be made inside a guard.
 */
#ifndef WEIR_OPERATOR_SUBQUERY_H
#define WEIR_OPERATOR_SUBQUERY_H

#include "nodes/execnodes.h"

#include "operator/operator.h"

typedef struct Subquery Subquery;

typedef struct SubqueryIO
{
	/* The input's batch of that index, valid until the next call; NULL past the last. */
	const Batch *(*read)(void *arg, int index);

	/* One result row, with all its columns extracted.  Must not emit or change the store. */
	void (*write)(void *arg, const TupleTableSlot *row);
	void *arg;

	/* Optional.  Is offered the plan before it first runs; true ends the run and the executor. */
	bool (*take_over)(void *arg, PlanState *plan);
} SubqueryIO;

/* What a query reads batches from: the columns of desc, then the row's number. */
extern RangeTblEntry *weir_subquery_batch_entry(TupleDesc desc);

/* Whether a plan node returns every row of the batch, and which input column its scan reads. */
extern bool weir_subquery_is_bare_batch(const Plan *plan);
extern AttrNumber weir_subquery_input_column(const Plan *scan, AttrNumber column);

/* query is as described at MapNode.  Row numbers run on from one batch to the next. */
extern Subquery *weir_subquery_create(WeirOp *op, const Query *query);
extern void weir_subquery_run(Subquery *subquery, const SubqueryIO *io);

/* The values of its external Params.  The list is not copied, and may change between runs. */
extern void weir_subquery_set_parameters(Subquery *subquery, ParamListInfo parameters);

/* Call after a run that raised an error. */
extern void weir_subquery_abandon(Subquery *subquery);

/* Call at the end of every step. */
extern void weir_subquery_end(Subquery *subquery);

#endif
