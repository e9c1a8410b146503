/*
 * explain.c
 *		weir.explain(): a view's operators as a tree, with what each has done.
 *
 * The plan is made afresh here, which gives the same one as in the workers.
 * Counts are those since the server started, and leave out steps that failed.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "lifecycle/fit.h"
#include "operator/parallel/split.h"
#include "plan/pairs.h"
#include "plan/plan.h"
#include "runtime/access.h"
#include "runtime/status.h"
#include "shared/settings.h"

typedef struct Explanation
{
	ReturnSetInfo *result;
	const ViewDefinition *view;
	ViewPlan *plan;
	OperatorInfo *infos;	/* by node */
	OperatorTotals *totals; /* by node, then the output's; NULL if it has not run */
	const Split *splits;	/* by node; NULL for a view of one worker */
	bool *shown;
	const ViewProgress *progress; /* or NULL */
} Explanation;

PG_FUNCTION_INFO_V1(weir_explain);

static void
put_line(Explanation *state, const char *line)
{
	Datum value = CStringGetTextDatum(line);
	bool isnull = false;

	tuplestore_putvalues(state->result->setResult, state->result->setDesc, &value, &isnull);
}

static char *
relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}

static char *
pretty_bytes(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static OperatorTotals
totals_of(const Explanation *state, int node)
{
	return state->totals ? state->totals[node] : (OperatorTotals){0};
}

static void
describe_table_time(StringInfo line, const Explanation *state, int index)
{
	const PlanInput *input = &state->plan->inputs[index];
	const ViewProgress *progress = state->progress;

	appendStringInfo(
		line, " by %s",
		quote_identifier(NameStr(TupleDescAttr(input->desc, input->time.column)->attname)));
	if (progress != NULL && progress->times != NULL && index < progress->ninputs &&
		progress->times[index].watermark != WEIR_TIME_MIN)
		appendStringInfo(line, ", watermark %s",
						 weir_time_to_text(progress->times[index].watermark, input->time.type));
}

static void
describe_input(StringInfo line, const Explanation *state, const InputNode *node)
{
	static const char *const kinds[] = {
		[INPUT_STREAM] = "stream", [INPUT_VIEW] = "view", [INPUT_TABLE] = "followed table"};
	const PlanInput *input = &state->plan->inputs[node->input];

	appendStringInfo(line, "%s %s", kinds[input->kind], relation_name(input->relid));
	if (input->time.column >= 0)
		describe_table_time(line, state, node->input);
	appendStringInfo(line, "  (rows out " INT64_FORMAT ")",
					 totals_of(state, node->node.id).counts.rows_out);
}

static void
describe_split(StringInfo line, const Split *split, const OperatorCounts *counts)
{
	if (split->kind == SPLIT_BARRED)
		appendStringInfo(line, "  (one worker: %s)", split->obstacle);
	else if (split->kind != SPLIT_NEEDLESS)
		appendStringInfo(line,
						 "  (parallel%s: " INT64_FORMAT " shares, " INT64_FORMAT
						 " on other workers; %.1f ms of CPU)",
						 split->kind == SPLIT_BY_KEY ? " by key" : "", counts->nshares,
						 counts->nshares_deputed, (double) counts->shares_ns / 1e6);
}

static void
describe_operator(StringInfo line, const Explanation *state, int node)
{
	const OperatorInfo *info = &state->infos[node];
	OperatorTotals totals = totals_of(state, node);

	appendStringInfo(line, "%s  (%s; rows in " INT64_FORMAT ", out " INT64_FORMAT "; %.1f ms; ",
					 info->label, info->vectorized ? "vectorized" : "general path",
					 totals.counts.rows_in, totals.counts.rows_out,
					 (double) totals.counts.busy_ns / 1e6);
	if (info->bound == NULL)
		appendStringInfoString(line, "no state)");
	else
		appendStringInfo(line, "state %s: %s)", pretty_bytes(totals.state_bytes), info->bound);
	if (state->splits != NULL)
		describe_split(line, &state->splits[node], &totals.counts);
}

static void
explain_pairs(Explanation *state, const PlanNode *node, int depth)
{
	Oid table = weir_plan_paired_table(state->plan, node);

	if (OidIsValid(table))
		put_line(state, psprintf("%*sCompares every pair of rows, and uses no index of %s. %s",
								 2 * depth + 3, "", relation_name(table),
								 weir_plan_pairs_hint(state->view, state->plan, table)));
}

/* An operator that feeds several others is shown in full only once. */
static void
explain_node(Explanation *state, const PlanNode *node, int depth)
{
	bool repeated = state->shown[node->id];
	StringInfoData line;

	check_stack_depth();
	initStringInfo(&line);
	appendStringInfoSpaces(&line, 2 * depth);
	appendStringInfoString(&line, "<- ");
	if (node->kind == NODE_INPUT)
		describe_input(&line, state, (const InputNode *) node);
	else if (repeated)
		appendStringInfo(&line, "%s  (shared, see above)", state->infos[node->id].label);
	else
		describe_operator(&line, state, node->id);
	put_line(state, line.data);
	if (!repeated)
		explain_pairs(state, node, depth);

	state->shown[node->id] = true;
	for (int i = 0; i < node->ninputs && !repeated; i++)
		explain_node(state, node->inputs[i], depth + 1);
}

static void
explain_output(Explanation *state, const ViewDefinition *view)
{
	OperatorTotals totals = totals_of(state, state->plan->nnodes);
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "table %s", relation_name(view->relid));
	if (OidIsValid(view->options.sink))
		appendStringInfo(&line, ", sink %s", relation_name(view->options.sink));
	appendStringInfo(&line, "  (rows in " INT64_FORMAT "; %.1f ms; state %s)",
					 totals.counts.rows_in, (double) totals.counts.busy_ns / 1e6,
					 pretty_bytes(totals.state_bytes));
	put_line(state, line.data);
}

static void
make_plan(Explanation *state, const ViewDefinition *view, const SharedView *status)
{
	ViewIdentity identity;
	Pipeline *pipeline;

	weir_view_enter(view, &identity);
	state->plan = weir_plan_view(view);
	pipeline = weir_fit_assemble(view, state->plan, weir_fit_blank(view, state->plan), status->id,
								 status->steps >= 0 ? status->vectorize : weir_vectorize)
				   .pipeline;
	state->infos = palloc0(state->plan->nnodes * sizeof(OperatorInfo));
	for (int i = 0; i < state->plan->nnodes; i++)
	{
		if (state->plan->nodes[i]->kind != NODE_INPUT)
			weir_pipeline_explain(pipeline, i, &state->infos[i]);
	}
	if (view->options.parallel > 1)
		state->splits = weir_split_plan(state->plan, view->options.together != NULL);
	weir_view_leave(&identity);
}

Datum
weir_explain(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Explanation state = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	ViewDefinition *view;
	SharedView status;

	weir_require_view(relid, false);
	LockRelationOid(relid, AccessShareLock);
	weir_require_view(relid, false);
	state.view = view = weir_view_definition(relid);
	status = weir_status_of(relid, &state.totals);
	state.progress = weir_progress_of(relid);
	make_plan(&state, view, &status);
	if (status.ntotals != state.plan->nnodes + 1)
		state.totals = NULL;
	state.shown = palloc0(state.plan->nnodes * sizeof(bool));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	explain_output(&state, view);
	explain_node(&state, weir_plan_root(state.plan), 1);
	return (Datum) 0;
}
