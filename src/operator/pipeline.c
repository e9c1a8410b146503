/*
 * pipeline.c
 *		Wires a plan's operators together, and drives them through a step.
 *
 * Rows are pushed depth first: emitting a batch runs its consumers before it
 * returns, so a step holds at most one batch for each edge, however many rows
 * it makes.  The graph has no cycles, so no operator is entered twice, but for
 * a recursion, which runs its own inputs.
 *
 * The only state of the pipeline's own is how far each input has got in time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/map.h"
#include "operator/parallel/squad.h"
#include "operator/promises.h"
#include "operator/stage.h"
#include "operator/timers.h"

/* The changes of another view, each marked with that view's watermark at the time. */
typedef struct ViewOrigin
{
	BatchOrigin origin;
	Batch batch;
} ViewOrigin;

static const Slice progress_key = {"", 0};

const OperatorMethods *
weir_operator_methods(NodeKind kind)
{
	switch (kind)
	{
		case NODE_INPUT:
		case NODE_UNION:
			return &weir_union_methods;
		case NODE_MAP:
			return &weir_map_methods;
		case NODE_GATE:
			return &weir_gate_methods;
		case NODE_AGGREGATE:
			return &weir_aggregate_methods;
		case NODE_HOP:
			return &weir_hop_methods;
		case NODE_SESSION:
			return &weir_session_methods;
		case NODE_EXPIRE:
			return &weir_expire_methods;
		case NODE_CLOCK:
			return &weir_clock_methods;
		case NODE_ORDER:
			return &weir_order_methods;
		case NODE_JOIN:
			return &weir_join_methods;
		case NODE_ASOF:
			return &weir_asof_methods;
		case NODE_DEDUP:
			return &weir_dedup_methods;
		case NODE_RANK:
			return &weir_rank_methods;
		case NODE_OVER:
			return &weir_over_methods;
		case NODE_WORK:
			return &weir_work_methods;
		case NODE_RECURSION:
			return &weir_recursion_methods;
		case NODE_ONCE:
			return &weir_once_methods;
		case NODE_SETOP:
			return &weir_setop_methods;
		case NODE_NEIGHBOUR:
			return &weir_neighbour_methods;
	}
	elog(ERROR, "unknown kind of node: %d", kind);
}

static void
create_stage(Pipeline *pipeline, const PlanNode *node, Store *store)
{
	Stage *stage = &pipeline->stages[node->id];
	const OperatorMethods *methods = weir_operator_methods(node->kind);
	WeirOp *op = palloc0(methods->size);

	weir_assert_node(node);
	op->methods = methods;
	op->node = node;
	op->pipeline = pipeline;
	op->store = store;
	op->entry =
		weir_store_entry(store, weir_node_has_state(node) ? node->id : pipeline->plan->nnodes);
	op->vectorize = pipeline->options.vectorize;
	op->progress = WEIR_NO_PROGRESS;
	op->step_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir operator step", ALLOCSET_SMALL_SIZES);
	stage->op = op;
	stage->call_context = AllocSetContextCreate(CurrentMemoryContext, "weir operator call",
												ALLOCSET_START_SMALL_SIZES);

	for (int i = 0; i < node->ninputs; i++)
	{
		Stage *producer = &pipeline->stages[node->inputs[i]->id];
		Consumer *consumer = palloc(sizeof(Consumer));

		*consumer = (Consumer){node->id, i};
		producer->consumers = lappend(producer->consumers, consumer);
	}

	if (node->kind == NODE_INPUT)
	{
		InputState *input = &pipeline->inputs[((const InputNode *) node)->input];

		input->node = node->id;
		input->space = weir_store_space(store, node->id, "progress", NULL);
		input->timeline = -1;
		for (int i = 0; i < node->desc->natts; i++)
			if (node->traits[i].timeline)
				input->timeline = i;
	}
	methods->init(op);
}

Pipeline *
weir_pipeline_create(const ViewPlan *plan, Store *store, const PipelineOptions *options)
{
	Pipeline *pipeline = palloc0(sizeof(Pipeline));

	pipeline->plan = plan;
	pipeline->options = *options;
	pipeline->stages = palloc0(plan->nnodes * sizeof(Stage));
	pipeline->inputs = palloc0(plan->ninputs * sizeof(InputState));
	pipeline->releases = palloc(plan->ninputs * sizeof(int64));
	pipeline->counts = palloc0(plan->nnodes * sizeof(OperatorCounts));
	pipeline->step_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir pipeline step", ALLOCSET_SMALL_SIZES);
	if (plan->settled.floor)
		pipeline->settled = weir_floor_prepare(plan->settled.floor);
	if (plan->expired.floor)
		pipeline->expired = weir_floor_prepare(plan->expired.floor);
	weir_failures_init(&pipeline->failures);
	for (int i = 0; i < plan->nnodes; i++)
		create_stage(pipeline, plan->nodes[i], store);
	pipeline->retrace = weir_retrace_create(plan, store, options->relid);
	return pipeline;
}

int
weir_stage_switch(Pipeline *pipeline, int node)
{
	int previous = pipeline->running;
	instr_time now;
	instr_time spent;

	INSTR_TIME_SET_CURRENT(now);
	if (previous >= 0)
	{
		spent = now;
		INSTR_TIME_SUBTRACT(spent, pipeline->running_since);
		pipeline->counts[previous].busy_ns += (int64) (INSTR_TIME_GET_DOUBLE(spent) * 1e9);
	}
	pipeline->running = node;
	pipeline->running_since = now;
	return previous;
}

static void
deliver(Pipeline *pipeline, int node, const Batch *batch)
{
	WeirOp *op = pipeline->stages[node].op;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	weir_assert_output(op->node, batch);
	if (op->share != NULL)
	{
		weir_share_emit(op, batch);
		return;
	}
	pipeline->counts[node].rows_out += batch->nrows;
	weir_retrace_emitted(pipeline->retrace, pipeline->plan->nodes[node], batch);
	foreach(cell, pipeline->stages[node].consumers)
	{
		const Consumer *consumer = lfirst(cell);

		if (pipeline->replaying && !pipeline->stages[consumer->node].replays)
			continue;
		if (!weir_retrace_enter(pipeline->retrace, pipeline->plan->nodes[consumer->node],
								consumer->input))
			continue;
		if (pipeline->dealer == NULL ||
			!weir_dealer_hold(pipeline->dealer, consumer->node, consumer->input, batch))
			weir_stage_call(pipeline, consumer->node, NULL, consumer->input, batch);
		pipeline->counts[consumer->node].rows_in += batch->nrows;
	}
	if (node == pipeline->plan->nnodes - 1)
	{
		int caller = weir_stage_switch(pipeline, -1);

		pipeline->options.output(pipeline->options.arg, batch);
		weir_stage_switch(pipeline, caller);
	}
}

void
weir_stage_flush(Pipeline *pipeline, int node)
{
	BatchBuilder *emitted = pipeline->stages[node].emitted;
	WeirOp *op = pipeline->stages[node].op;

	if (emitted == NULL || weir_builder_rows(emitted) == 0)
		return;
	if (op->share != NULL)
		weir_share_emit_built(op, weir_builder_batch(emitted));
	else
		deliver(pipeline, node, weir_builder_batch(emitted));
	weir_builder_reset(emitted);
}

void
weir_stage_call(Pipeline *pipeline, int node, void (*method)(WeirOp *op), int input,
				const Batch *batch)
{
	Stage *stage = &pipeline->stages[node];
	MemoryContext outer = MemoryContextSwitchTo(stage->call_context);
	int caller = weir_stage_switch(pipeline, node);

	if (batch)
		stage->op->methods->push(stage->op, input, batch);
	else
		method(stage->op);
	weir_stage_flush(pipeline, node);

	weir_stage_switch(pipeline, caller);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(stage->call_context);
}

/* Brings an operator's progress up to that of its inputs. */
static void
take_progress(Pipeline *pipeline, WeirOp *op)
{
	const PlanNode *node = op->node;

	if (node->kind == NODE_INPUT)
	{
		op->progress = pipeline->inputs[((const InputNode *) node)->input].progress;
		return;
	}

	/* Rows that need no event have all come by the end of the first step, and hold up no others. */
	op->progress = node->ninputs > 0 ? *weir_progress_of_input(op, 0)
									 : (Progress){WEIR_TIME_MAX, WEIR_TIME_MAX, WEIR_TIME_MAX};
	for (int i = 1; i < node->ninputs; i++)
	{
		const Progress *other = weir_progress_of_input(op, i);

		op->progress.time = Min(op->progress.time, other->time);
		op->progress.position = Min(op->progress.position, other->position);
		op->progress.all_timelines = Min(op->progress.all_timelines, other->all_timelines);
		op->progress.nmoves = 0;
	}
}

void
weir_stages_begin_lap(Pipeline *pipeline)
{
	MemoryContextReset(pipeline->step_context);
	pipeline->wake_at = DT_NOEND;
	pipeline->due_watermark = WEIR_TIME_MAX;
	for (int i = 0; i < pipeline->plan->ninputs; i++)
	{
		pipeline->inputs[i].progress.moves = NULL;
		pipeline->inputs[i].progress.nmoves = pipeline->inputs[i].moves_capacity = 0;
	}
	for (int i = 0; i < pipeline->plan->nnodes; i++)
	{
		take_progress(pipeline, pipeline->stages[i].op);
		pipeline->stages[i].release = WEIR_TIME_MAX;
	}
}

void
weir_pipeline_begin(Pipeline *pipeline, bool first_step, int64 backlog, TimestampTz clock)
{
	const ViewPlan *plan = pipeline->plan;

	pipeline->first_step = first_step;
	pipeline->ending = false;
	pipeline->backlog = backlog;
	pipeline->clock = clock;
	pipeline->rejected = 0;
	pipeline->running = -1;
	memset(pipeline->counts, 0, plan->nnodes * sizeof(OperatorCounts));

	for (int i = 0; i < plan->ninputs; i++)
	{
		InputState *input = &pipeline->inputs[i];
		Slice stored = weir_store_get(input->space, progress_key);

		input->stored = (StoredProgress){WEIR_TIME_MIN, WEIR_TIME_MIN, WEIR_TIME_MIN};
		if (stored.len == sizeof(StoredProgress))
			memcpy(&input->stored, stored.data, sizeof(StoredProgress));
		input->progress = (Progress){.time = input->stored.time,
									 .position = input->stored.position,
									 .all_timelines = input->stored.all_timelines};
	}
	weir_stages_begin_lap(pipeline);
}

static Jsonb *
describe_change(const BatchOrigin *origin, int event)
{
	return weir_batch_describe(&((const ViewOrigin *) origin)->batch, event);
}

const RowSieve *
weir_pipeline_sieve(const Pipeline *pipeline, int input)
{
	List *consumers = pipeline->stages[pipeline->inputs[input].node].consumers;
	WeirOp *first;

	if (list_length(consumers) != 1)
		return NULL;
	first = pipeline->stages[((const Consumer *) linitial(consumers))->node].op;
	return first->node->kind == NODE_MAP ? weir_map_sieve(first) : NULL;
}

void
weir_pipeline_count_sifted(Pipeline *pipeline, int input, int nrows)
{
	int node = pipeline->inputs[input].node;
	const Consumer *filter = linitial(pipeline->stages[node].consumers);

	pipeline->counts[node].rows_in += nrows;
	pipeline->counts[node].rows_out += nrows;
	pipeline->counts[filter->node].rows_in += nrows;
}

void
weir_pipeline_push(Pipeline *pipeline, int input, const Batch *batch)
{
	const InputState *state = &pipeline->inputs[input];
	Batch marked = *batch;

	if (batch->nrows == 0)
		return;
	if (pipeline->plan->inputs[input].kind == INPUT_VIEW && state->progress.time != WEIR_TIME_MIN)
	{
		ViewOrigin *origin = palloc(sizeof(ViewOrigin));
		int64 *marks = palloc(batch->nrows * sizeof(int64));

		for (int i = 0; i < batch->nrows; i++)
			marks[i] = state->progress.time;
		*origin = (ViewOrigin){{.late_at = marks, .describe = describe_change}, *batch};
		marked.origin = &origin->origin;
		marked.events = NULL;
	}
	pipeline->counts[state->node].rows_in += batch->nrows;
	if (!pipeline->replaying)
		weir_retrace_begin(pipeline->retrace, batch, &marked);
	deliver(pipeline, state->node, &marked);
	weir_retrace_end(pipeline->retrace);
}

/* Keeps the timelines' moves until the operators drain. */
static void
hold_moves(Pipeline *pipeline, InputState *input, const Progress *progress)
{
	Form_pg_attribute column =
		TupleDescAttr(pipeline->plan->nodes[input->node]->desc, input->timeline);
	MemoryContext outer = MemoryContextSwitchTo(pipeline->step_context);
	TimelineMove *moves = unconstify(TimelineMove *, input->progress.moves);
	int count = input->progress.nmoves;

	if (count + progress->nmoves > input->moves_capacity)
	{
		input->moves_capacity = 2 * (count + progress->nmoves);
		moves = moves ? repalloc(moves, input->moves_capacity * sizeof(TimelineMove))
					  : palloc(input->moves_capacity * sizeof(TimelineMove));
	}
	for (int i = 0; i < progress->nmoves; i++)
	{
		TimelineMove *move = &moves[count + i];

		*move = progress->moves[i];
		if (!move->isnull)
			move->value = datumCopy(move->value, column->attbyval, column->attlen);
	}
	input->progress.moves = moves;
	input->progress.nmoves += progress->nmoves;
	MemoryContextSwitchTo(outer);
}

void
weir_pipeline_advance(Pipeline *pipeline, int input, const Progress *progress)
{
	InputState *state = &pipeline->inputs[input];

	state->progress.time = Max(state->progress.time, progress->time);
	state->progress.position = Max(state->progress.position, progress->position);
	state->progress.all_timelines = Max(state->progress.all_timelines, progress->all_timelines);
	if (progress->nmoves > 0 && state->timeline >= 0)
		hold_moves(pipeline, state, progress);
}

static int64
root_limit(FloorState *floor, const Deadline *deadline, const Progress *progress)
{
	if (floor == NULL || deadline->grace == WEIR_FOREVER)
		return WEIR_TIME_MIN;
	return weir_floor_at(
		floor, weir_time_add(weir_floor_reading(deadline->floor, progress), -deadline->grace));
}

WeirOp *
weir_operator_of(const WeirOp *op, int node)
{
	Assert(node < op->node->id);
	return op->pipeline->stages[node].op;
}

void
weir_call_operator(WeirOp *op, void (*method)(WeirOp *op))
{
	weir_stage_call(op->pipeline, op->node->id, method, 0, NULL);
}

void
weir_drain_operator(WeirOp *op)
{
	ListCell *cell;

	if (op->methods->drain)
		weir_call_operator(op, op->methods->drain);
	foreach(cell, op->timers)
		weir_timers_flush(lfirst(cell));
	MemoryContextReset(op->step_context);
}

void
weir_stages_drain(Pipeline *pipeline)
{
	for (int i = 0; i < pipeline->plan->nnodes; i++)
	{
		WeirOp *op = pipeline->stages[i].op;
		Progress before PG_USED_FOR_ASSERTS_ONLY = op->progress;

		/* Held rows are judged by the progress of the lap before, as they would have been. */
		if (pipeline->dealer != NULL)
			weir_dealer_release(pipeline->dealer, i);
		take_progress(pipeline, op);
		Assert(op->progress.time >= before.time && op->progress.position >= before.position &&
			   op->progress.all_timelines >= before.all_timelines);
		weir_drain_operator(op);
	}
	if (pipeline->dealer != NULL)
		weir_dealer_end_lap(pipeline->dealer);
	weir_retrace_close(pipeline->retrace);
}

/* Held errors stay held: their rows may yet be withdrawn. */
void
weir_pipeline_drain(Pipeline *pipeline, Progress *reached)
{
	weir_stages_drain(pipeline);
	pipeline->first_step = false;
	weir_stages_begin_lap(pipeline);
	*reached = pipeline->stages[pipeline->plan->nnodes - 1].op->progress;
}

bool
weir_pipeline_lap(Pipeline *pipeline, Progress *reached)
{
	bool moved = weir_pipeline_holds_rows(pipeline);

	for (int i = 0; i < pipeline->plan->ninputs; i++)
	{
		const Progress *now = &pipeline->inputs[i].progress;
		const Progress *drained = &pipeline->stages[pipeline->inputs[i].node].op->progress;

		moved |= now->time > drained->time || now->position > drained->position;
	}
	if (moved)
		weir_pipeline_drain(pipeline, reached);
	return moved;
}

/* What an operator waits for, it waits for from every input beneath it. */
static const int64 *
find_releases(Pipeline *pipeline)
{
	for (int id = pipeline->plan->nnodes - 1; id >= 0; id--)
	{
		const PlanNode *node = pipeline->plan->nodes[id];

		for (int i = 0; i < node->ninputs; i++)
		{
			Stage *beneath = &pipeline->stages[node->inputs[i]->id];

			beneath->release = Min(beneath->release, pipeline->stages[id].release);
		}
	}
	for (int i = 0; i < pipeline->plan->ninputs; i++)
		pipeline->releases[i] = pipeline->stages[pipeline->inputs[i].node].release;
	return pipeline->releases;
}

void
weir_pipeline_finish(Pipeline *pipeline, StepResult *result)
{
	const ViewPlan *plan = pipeline->plan;
	int64 paid_us = weir_pipeline_paid_us(pipeline);

	pipeline->ending = true;
	weir_stages_drain(pipeline);
	weir_stages_reject_failures(pipeline);
	result->dealt_us = weir_pipeline_paid_us(pipeline) - paid_us;
	pipeline->dealer = NULL;

	for (int i = 0; i < plan->ninputs; i++)
	{
		InputState *input = &pipeline->inputs[i];
		StoredProgress now = {input->progress.time, input->progress.position,
							  input->progress.all_timelines};

		if (memcmp(&now, &input->stored, sizeof(now)) != 0)
			weir_store_put(input->space, progress_key, WEIR_SLICE(&now, sizeof(now)));
	}

	result->progress = pipeline->stages[plan->nnodes - 1].op->progress;
	result->settled_below = root_limit(pipeline->settled, &plan->settled, &result->progress);
	result->expired_below = root_limit(pipeline->expired, &plan->expired, &result->progress);
	result->wake_at = pipeline->wake_at;
	result->due_watermark = pipeline->due_watermark;
	result->releases = find_releases(pipeline);
	result->rejected = pipeline->rejected;
	result->counts = pipeline->counts;
}

int64
weir_pipeline_expiry(Pipeline *pipeline, int64 value)
{
	if (pipeline->expired == NULL)
		return WEIR_TIME_MAX;
	return weir_time_add(weir_floor_passes(pipeline->expired, value),
						 pipeline->plan->expired.grace);
}

int64
weir_pipeline_watermark(const Pipeline *pipeline, int input)
{
	return pipeline->held_watermarks ? pipeline->held_watermarks[input]
									 : pipeline->inputs[input].progress.time;
}

void
weir_pipeline_explain(const Pipeline *pipeline, int node, OperatorInfo *info)
{
	const WeirOp *op = pipeline->stages[node].op;

	*info = (OperatorInfo){0};
	op->methods->explain(op, info);
}

void
weir_emit_row(WeirOp *op, const Datum *values, const bool *isnull, int weight)
{
	Stage *stage = &op->pipeline->stages[op->node->id];

	Assert(weight == 1 || (weight == -1 && op->node->updating));
	if (unlikely(stage->emitted == NULL))
	{
		MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(op));

		stage->emitted = weir_builder_create(op->node->desc);
		MemoryContextSwitchTo(outer);
	}
	if (unlikely(op->share != NULL))
		weir_share_note_cause(op->share, weir_builder_rows(stage->emitted));
	if (weir_builder_add(stage->emitted, values, isnull, weight))
		weir_stage_flush(op->pipeline, op->node->id);
}

void
weir_emit_batch(WeirOp *op, const Batch *batch)
{
	Batch renamed = *batch;

	if (batch->nrows == 0)
		return;
	renamed.desc = op->node->desc;
	weir_stage_flush(op->pipeline, op->node->id);
	deliver(op->pipeline, op->node->id, &renamed);
}

bool
weir_is_first_step(const WeirOp *op)
{
	return op->pipeline->first_step || (op->entry->chores & CHORE_START);
}

bool
weir_step_is_ending(const WeirOp *op)
{
	return op->pipeline->ending;
}

bool
weir_is_replaying(const WeirOp *op)
{
	return op->pipeline->replaying;
}

int64
weir_step_backlog(const WeirOp *op)
{
	return op->pipeline->backlog;
}

TimestampTz
weir_step_clock(const WeirOp *op)
{
	return op->pipeline->clock;
}

int64
weir_input_watermark(const WeirOp *op, int input)
{
	return weir_pipeline_watermark(op->pipeline, input);
}

const Progress *
weir_progress_of_input(const WeirOp *op, int input)
{
	return &op->pipeline->stages[op->node->inputs[input]->id].op->progress;
}

void
weir_wake_at(WeirOp *op, TimestampTz when)
{
	op->pipeline->wake_at = Min(op->pipeline->wake_at, when);
}

void
weir_await_watermark(WeirOp *op, int64 watermark)
{
	op->pipeline->due_watermark = Min(op->pipeline->due_watermark, watermark);
}

void
weir_release_at(WeirOp *op, int64 watermark)
{
	Stage *stage = &op->pipeline->stages[op->node->id];

	stage->release = Min(stage->release, watermark);
}
