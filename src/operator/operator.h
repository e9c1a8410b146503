/*
 * operator.h
 *		What an operator implements, and what it may call.
 *
 * A step pushes batches through the operators, and then "drains" each of them
 * once, inputs first: it emits what it held back and what time has made due.  A
 * long step does both again and again.  Only draining moves an operator's
 * watermark.  Results do not depend on where steps end, because a late row
 * carries the watermark of its own place in the log.
 *
 * Between steps an operator keeps nothing but what is in the store: the next
 * step may run in another process.  After an error it is thrown away.
 *
 * Several processes may each run a lap of it for some keys; parallel/split.c says which.
 * So outside its timers, it may store nothing that rows of two keys would both change.
 */
#ifndef WEIR_OPERATOR_H
#define WEIR_OPERATOR_H

#include "catalog/rejects.h"
#include "operator/node.h"
#include "shared/slice.h"
#include "state/list.h"

/* An operator that holds more than this for the end of the step should emit it early. */
#define WEIR_HELD_BYTES (32 * 1024 * 1024)

typedef struct WeirOp WeirOp;
typedef struct Pipeline Pipeline;
typedef struct Refill Refill;
typedef struct Share Share;

typedef struct OperatorInfo
{
	char *label;	 /* what it does, in a few words: "left join", "aggregate by tumbling window" */
	char *bound;	 /* what bounds its state; NULL if it has none */
	bool unbounded;	 /* its state grows with the number of events */
	bool vectorized; /* all its work on a batch is done by typed loops */
} OperatorInfo;

/* push and drain run in a memory context that is reset when they return. */
typedef struct OperatorMethods
{
	/*
	 * For the manifest.  State that must be read in another way than before is in a new layout.
	 * This is the newest; older state stays in its own, which op->entry tells.
	 */
	const char *name;
	int layout;

	Size size; /* of the operator's struct, which begins with a WeirOp */

	/* Makes spaces and formats, in a lasting context.  The store cannot be read yet. */
	void (*init)(WeirOp *op);

	/* The batch is borrowed and not empty: copy what must outlive the call. */
	void (*push)(WeirOp *op, int input, const Batch *batch);

	/* Optional.  Emits what was held back and what op->progress has made due. */
	void (*drain)(WeirOp *op);

	void (*explain)(const WeirOp *op, OperatorInfo *info);

	/*
	 * Optional, for the step after a change of definition.  revise does the entry's
	 * CHORE_TIMERS and CHORE_RECAST, and emits nothing.  repeat emits all present rows.
	 */
	void (*revise)(WeirOp *op);
	void (*repeat)(WeirOp *op);

	/* Optional, for CHORE_REFILL: hands each former row of an input to weir_refill_row(). */
	void (*recall)(WeirOp *op, int input, Refill *refill);
} OperatorMethods;

struct WeirOp
{
	const OperatorMethods *methods;
	const PlanNode *node;
	Pipeline *pipeline;
	Store *store;
	ManifestEntry *entry; /* its own, or if it has no state the output's */
	bool vectorize;

	/* The least of the inputs': in push as of the step before, in drain as of this one. */
	Progress progress;

	MemoryContext step_context; /* reset once the operator has drained */
	List *timers;				/* all its Timers that store any */

	/*
	 * While it runs one share of its rows.  Where the order of its output matters, it
	 * sets cause to weir_cause_of() the row that made it emit what follows.
	 */
	Share *share;
	int32 cause;
	int32 first_cause;
};

static inline int32
weir_cause_of(const WeirOp *op, const Batch *pushed, int row)
{
	return op->first_cause + weir_batch_event(pushed, row);
}

/* Both pass rows on, in the order of the calls, and may run downstream operators at once. */
extern void weir_emit_row(WeirOp *op, const Datum *values, const bool *isnull, int weight);
extern void weir_emit_batch(WeirOp *op, const Batch *batch);

/* Emits a row that many times, or withdraws it if the number is negative. */
static inline void
weir_emit_copies(WeirOp *op, const Datum *values, const bool *isnull, int64 copies)
{
	for (int64 i = 0; i < Max(copies, -copies); i++)
		weir_emit_row(op, values, isnull, copies < 0 ? -1 : 1);
}

/*
 * Records a row or group that raised a data error, or raises the error again if
 * the view is to stop on errors.  A withdrawal is dropped without a record, and
 * takes that of its row with it if both fall in one step.
 */
extern void weir_reject_row(WeirOp *op, const Batch *batch, int row, ErrorData *error);
extern void weir_reject_failed(WeirOp *op, Jsonb *what, ErrorData *error);

/* For a withdrawal whose row may have failed, when the error is not at hand. */
extern void weir_reject_withdraw(WeirOp *op, const Batch *batch, int row);

/* Records a row that came too late, or a note that concerns no one row. */
extern void weir_reject_late(WeirOp *op, const Batch *batch, int row);
extern void weir_reject_note(WeirOp *op, RejectReason reason, const char *message, Jsonb *what);

/* Whether no step that this operator had a part in has committed yet. */
extern bool weir_is_first_step(const WeirOp *op);

/* For CHORE_REFILL: the node whose rows an input's former ones were.  Callable from init. */
extern const PlanNode *weir_refill_source(const WeirOp *op, int input);

/* Sends copies of a row to the operator again, through any new node that is to withdraw them. */
extern void weir_refill_row(Refill *refill, Datum *values, bool *isnull, int64 copies);

/* Whether the rows are old events, which come again for the sake of added aggregates alone. */
extern bool weir_is_replaying(const WeirOp *op);

/* The events waiting when the step began: a hint for choosing between plans. */
extern int64 weir_step_backlog(const WeirOp *op);

/* The wall clock as of this step, and an input's watermark as far as the step has read. */
extern TimestampTz weir_step_clock(const WeirOp *op);
extern int64 weir_input_watermark(const WeirOp *op, int input);

/* Asks for a step at that time even if no event comes.  Ask again in every drain. */
extern void weir_wake_at(WeirOp *op, TimestampTz when);

/* Says that something is due at that watermark, for streams whose time follows the clock. */
extern void weir_await_watermark(WeirOp *op, int64 watermark);

/* Says that it has rows to emit once the least of its inputs' watermarks is that far. */
extern void weir_release_at(WeirOp *op, int64 watermark);

/* The progress of one of the operator's own inputs. */
extern const Progress *weir_progress_of_input(const WeirOp *op, int input);

/* In drain: whether this is the step's last, when the inputs have given whole transactions. */
extern bool weir_step_is_ending(const WeirOp *op);

/*
 * For a recursion, which runs operators beneath it again.  A method is called as push
 * and drain are, and what it emits has been passed on when the call returns.
 */
extern WeirOp *weir_operator_of(const WeirOp *op, int node);
extern void weir_call_operator(WeirOp *op, void (*method)(WeirOp *op));
extern void weir_drain_operator(WeirOp *op);

extern const OperatorMethods *weir_operator_methods(NodeKind kind);

extern const OperatorMethods weir_map_methods;
extern const OperatorMethods weir_gate_methods;
extern const OperatorMethods weir_aggregate_methods;
extern const OperatorMethods weir_hop_methods;
extern const OperatorMethods weir_session_methods;
extern const OperatorMethods weir_expire_methods;
extern const OperatorMethods weir_clock_methods;
extern const OperatorMethods weir_order_methods;
extern const OperatorMethods weir_join_methods;
extern const OperatorMethods weir_asof_methods;
extern const OperatorMethods weir_rank_methods;
extern const OperatorMethods weir_dedup_methods;
extern const OperatorMethods weir_over_methods;
extern const OperatorMethods weir_union_methods;
extern const OperatorMethods weir_work_methods;
extern const OperatorMethods weir_recursion_methods;
extern const OperatorMethods weir_once_methods;
extern const OperatorMethods weir_setop_methods;
extern const OperatorMethods weir_neighbour_methods;

#endif
