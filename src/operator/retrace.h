/*
 * retrace.h
 *		Notes the way that a rejected event took, and sends it that way again.
 */
#ifndef WEIR_OPERATOR_RETRACE_H
#define WEIR_OPERATOR_RETRACE_H

#include "catalog/rejects.h"
#include "operator/operator.h"

typedef struct Retrace Retrace;
typedef struct RetraceMark RetraceMark;

/* Call once all operators have asked for their spaces. */
extern Retrace *weir_retrace_create(const ViewPlan *plan, Store *store, Oid relid);

/*
 * Around the delivery of a batch to an input's node.  It has the same rows as
 * the one that was read from the log, but may have another origin.
 */
extern void weir_retrace_begin(Retrace *retrace, const Batch *read, const Batch *delivered);
extern void weir_retrace_end(Retrace *retrace);

/*
 * For rows that go on later.  A mark, which is in the current context, says how the present
 * ones have come, and is NULL if they are of no input's batch.  Once there is one, no batch
 * is over until weir_retrace_close(), and their origins and events must last as long.
 */
extern RetraceMark *weir_retrace_suspend(Retrace *retrace);
extern void weir_retrace_resume(Retrace *retrace, const RetraceMark *mark);
extern void weir_retrace_close(Retrace *retrace);

extern void weir_retrace_emitted(Retrace *retrace, const PlanNode *node, const Batch *batch);

/* Whether what a node emits goes to that input of a consumer.  If so, it is on its way there. */
extern bool weir_retrace_enter(Retrace *retrace, const PlanNode *consumer, int input);

/* Records a row that failed in a node whose inputs only append. */
extern void weir_retrace_reject(Retrace *retrace, const PlanNode *node, const Batch *batch, int row,
								const char *message);

/*
 * For a node whose inputs change, where the caller records the row.  The first
 * returns what to keep with it, in the current context, or NULL.  The second is
 * for a withdrawn row that the node had passed nothing on for.
 */
extern RetryKit *weir_retrace_hold(Retrace *retrace, const PlanNode *node, const Batch *batch,
								   int row);
extern void weir_retrace_withdraw(Retrace *retrace, const PlanNode *node, const Batch *batch,
								  int row);

/* Call before freeing kits that were held, if a batch may be under way. */
extern void weir_retrace_let_go(Retrace *retrace);

/* The log that a route begins at. */
extern int64 weir_route_log(Slice route);

/* Whether the event failed before any fork. */
extern bool weir_route_is_trunk(Slice route);

/*
 * Until the second call, sends an input's rows only along a route.  Returns
 * false, and changes nothing, if the plan has no such route.
 */
extern bool weir_retrace_follow(Retrace *retrace, int input, Slice route);
extern void weir_retrace_unfollow(Retrace *retrace);

/* While following: those of the input's rejected rows that have not been withdrawn since. */
extern const Batch *weir_retrace_claim(Retrace *retrace, int input, Slice route,
									   const Batch *batch);

#endif
