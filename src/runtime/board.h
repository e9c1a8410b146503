/*
 * board.h
 *		A database's views in shared memory, and which of its tasks is next.
 *
 * A worker claims a task, does it in transactions of its own, and releases it.
 * Fields are guarded by the cluster lock, but for those that belong to the
 * claimant.  A pointer to a view lasts as long as the lock or the claim.
 */
#ifndef WEIR_RUNTIME_BOARD_H
#define WEIR_RUNTIME_BOARD_H

#include "catalog/progress.h"
#include "operator/parallel/squad.h"
#include "runtime/graph.h"
#include "runtime/retire.h"
#include "shared/cluster.h"

#define USECS_PER_MS INT64CONST(1000)

/* Why a view could not take its step, though nothing is wrong with it. */
typedef enum Obstacle
{
	OBSTACLE_NONE,
	OBSTACLE_LOCK,
	OBSTACLE_SINK,
	OBSTACLE_FEED,
	OBSTACLE_TURN,
	OBSTACLE_RESTORE
} Obstacle;

/* Counted since the server started. */
typedef struct OperatorTotals
{
	OperatorCounts counts;
	int64 state_bytes;
} OperatorTotals;

/* Why a view has not read all that its logs have. */
typedef struct Hold
{
	Oid input;	  /* that is not complete, or InvalidOid if the view is not held */
	Oid holder;	  /* the input itself, or what that waits for */
	bool stalled; /* the view could not even see to its clock */
	uint64 found; /* by this attempt */
} Hold;

typedef enum StepSize
{
	STEP_ORDINARY,
	STEP_LARGE,		/* it takes far more than a time slice */
	STEP_FIRST_READ /* likewise, as it reads whole tables */
} StepSize;

/* Of the tables that a view has yet to read, as of its last attempt. */
typedef struct FirstReadReport
{
	int64 rows; /* an estimate */
	int64 done; /* of those */
	TimestampTz moved_at;
} FirstReadReport;

typedef struct SharedInput
{
	int64 log;
	Oid view;	   /* that writes it, or InvalidOid */
	int64 release; /* as in StepResult */
} SharedInput;

/* A deal of the view's step, for deputies to find; see squad.h. */
typedef struct Offer
{
	int64 serial;
	Deal deal;
	uint64 identity; /* of the leader's plan */
	char snapshot[NAMEDATALEN];

	int seats;
	int taken;	 /* shares */
	int deputed; /* of those */
	bool failed;
} Offer;

typedef struct SharedView
{
	int64 id; /* of its progress row; 0 if it has none yet */
	Oid relid;
	dsa_pointer next;
	WorkerSlot *claimant;
	bool leads; /* it is the first of those that its claimant has */
	ViewLinks links;

	bool gone;		/* to be freed as soon as nobody has claimed it */
	bool halted;	/* paused or stopped */
	bool woken;		/* it may have something to do */
	bool awaited;	/* by weir.flush(), so it does not rest */
	bool preempted; /* its step has been cancelled to let a statement pass */
	TimestampTz last_turn;
	TimestampTz wake_at;	/* by weir_clock_now(); DT_NOBEGIN until a step has told */
	TimestampTz rest_until; /* it does not run before, unless somebody waits for it */
	Obstacle obstacle;
	int yields;		 /* to obstacles, in a row */
	int preemptions; /* since a step last ended well */
	Failure failure;
	bool overran; /* a recursion has not ended, and no step has ended well since */

	int64 first_cut; /* the first that is sure to have seen it come; until then 0, and it waits */
	int64 meeting;	 /* the cut at which it has asked its inputs to stop, or 0 */
	Hold hold;
	uint64 stirred; /* SharedDatabase.stirs at the last news upstream; 0 if none since its claim */
	StepSize size;	/* of its step, running or next */

	Offer offer;

	/* As of the last step that ended well. */
	int64 steps;	   /* -1 before the first since the server started */
	int64 caught_up;   /* events read since it last reached the end of its inputs */
	int64 state_bytes; /* in memory and on disk */
	int64 share_bytes; /* the memory that it was allowed */
	bool vectorize;
	Oid sink;
	int ntotals; /* by node, and one for the output */
	dsa_pointer totals;

	/* The claimant's. */
	dsa_pointer memory;
	TimestampTz clock_at; /* the part of wake_at at which the clock alone changes its rows */
	bool ticked;		  /* it has asked for an entry to make those changes with */
	bool notifying;		  /* it has notifications left to send, and reads on only after that */
	int64 reading;		  /* events read by the step under way; others look at it for show only */
	int64 budget;		  /* the work that fits a time slice, or 0 if that is unknown */
	int64 finish_us;	  /* what the last step took after reading its inputs */
	int64 suspects;		  /* one of the next so many events stops the view; or 0 */
	TimestampTz alone_until; /* it asks for no deputies before */
	bool stopping;			 /* it is the very next, and failure says why */

	/* Likewise, but others look at it for show, and to tell whether the step hangs. */
	FirstReadReport first_read;

	Retirement retirement; /* the claimant's too */

	int ninputs;
	SharedInput inputs[FLEXIBLE_ARRAY_MEMBER];
} SharedView;

typedef enum TaskKind
{
	TASK_NONE,
	TASK_UPKEEP,
	TASK_STEP,
	TASK_DEPUTY
} TaskKind;

typedef struct Task
{
	TaskKind kind;
	SharedView *view; /* with the rest of its group, if it has one */
	TimestampTz next; /* with no task, when there will be one, by the real clock */
} Task;

#define foreach_view(view, db)                                                                     \
	for (SharedView *view = weir_board_at((db)->views); view; view = weir_board_at(view->next))

static inline SharedView *
weir_board_at(dsa_pointer pointer)
{
	return dsa_get_address(weir_shared_area(), pointer);
}

/* A view steps together with itself. */
static inline bool
weir_board_step_together(const SharedView *view, const SharedView *other)
{
	return other == view || (OidIsValid(view->links.group) &&
							 other->links.group == view->links.group && !other->gone);
}

/* These need the lock. */
extern SharedView *weir_board_find(SharedDatabase *db, Oid relid);
extern Task weir_board_next(SharedDatabase *db, TimestampTz now, bool prefer_step);
extern void weir_board_tidy_soon(SharedDatabase *db, TimestampTz now);

/* The next share of a deal, or -1. */
extern int weir_offer_take(Offer *offer);

/* Claims a view and its group.  Returns them, each before those that read it. */
extern List *weir_board_claim(SharedDatabase *db, SharedView *view, WorkerSlot *claimant);

/* Counts a failed attempt and puts off the next.  error is NULL if the process was ended. */
extern void weir_failure_note(Failure *failure, const ErrorData *error);
extern void weir_failure_clear(Failure *failure);

/* These take the lock. */

/* Makes the board hold the views of weir_graph_read(), and frees the state of all other views. */
extern void weir_board_load(SharedDatabase *db, List *views);
extern void weir_board_sweep(SharedDatabase *db);

/* Says how large the step of a leading view is.  False if it must then wait for its turn. */
extern bool weir_board_admit(SharedDatabase *db, SharedView *view, StepSize size);

extern const char *weir_obstacle_name(Obstacle obstacle);

#endif
