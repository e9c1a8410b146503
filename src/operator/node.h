/*
 * node.h
 *		The plan: a read-only graph of nodes, each of which becomes an operator.
 *
 * Columns are counted from 0, and -1 means "none".  In a node's expressions a
 * Var's varattno is an input column plus 1.  A column that nothing downstream
 * reads is NULL in every row, which costs a bit in stored rows.
 *
 * Stateful nodes evaluate next to nothing: the planner puts a map ahead of them
 * that computes their keys, arguments and bounds.
 */
#ifndef WEIR_OPERATOR_NODE_H
#define WEIR_OPERATOR_NODE_H

#include "nodes/parsenodes.h"

#include "batch/row.h"
#include "catalog/table_time.h"
#include "operator/floor.h"

/* Limits on the size of a query and of its plan. */
#define WEIR_MAX_SUBQUERIES 1000
#define WEIR_MAX_NODES 1000

/* A grace period that never ends. */
#define WEIR_FOREVER PG_INT64_MAX

/*
 * As good as for ever.  A view that has had "keep" or "correct_for" has operators
 * that are built for them, and must keep those when the option is taken away.
 */
#define WEIR_AGES (WEIR_FOREVER - 1)

/* Here and in RankKind the values are part of stored hashes, so new ones go at the end. */
typedef enum NodeKind
{
	NODE_INPUT,
	NODE_MAP,
	NODE_GATE,
	NODE_AGGREGATE,
	NODE_HOP,
	NODE_SESSION,
	NODE_EXPIRE,
	NODE_ORDER,
	NODE_JOIN,
	NODE_ASOF,
	NODE_RANK,
	NODE_OVER,
	NODE_UNION,
	NODE_ONCE, /* one row without columns, when the view begins */
	NODE_SETOP,
	NODE_NEIGHBOUR,
	NODE_DEDUP,
	NODE_CLOCK,
	NODE_WORK,
	NODE_RECURSION
} NodeKind;

/*
 * What is known about one output column.
 *
 * Columns are "tied" if they rise with one and the same time, so that a bound on one
 * says something about the others.  That time is known by a number above 0, its "base".
 * ts, ts + '5 min' and date_trunc('hour', ts) have the same base, as each is exactly
 * its floor's function of ts.  A hopping window's start is not: an event at 10:07 has
 * both 10:00 and 10:05.  It is only at least that function of ts, so the base of ts is
 * its lower_base.  weir_plan_hold_floors() shows what ties are for.
 */
typedef struct ColumnTraits
{
	const Floor *floor; /* NULL if the watermark says nothing about it */
	int base;
	int lower_base;
	bool timeline; /* it holds the timeline that the floors also apply to */
	bool identity; /* it helps tell a row that changed from one that went and one that came */
	bool identity_if_shown; /* but is not worth carrying as a hidden column */
} ColumnTraits;

typedef struct PlanNode
{
	NodeKind kind;
	int id; /* inputs have lower ids */
	int ninputs;
	struct PlanNode **inputs;

	TupleDesc desc; /* of the output; hidden columns have an empty name */
	ColumnTraits *traits;
	Bitmapset *read;   /* the columns that something downstream reads */
	bool updating;	   /* the output may have weights of -1 */
	bool has_identity; /* the identity columns, if none then nothing, tell its rows apart */
	bool grows;		   /* the rows that it has, all told, grow with the number of events */
	bool single_row;   /* it never has more */
	bool sorted;	   /* rows leave as the floor of some column passes them, in its order */
} PlanNode;

/*
 * When something is over: once its value in column is below the floor.  Late
 * rows are taken until the floor at grace before the watermark has passed them
 * too, and state is kept as long.  With a timeline column, each of its values
 * goes by that timeline's watermark.  plan/deadline.c has a worked example.
 */
typedef struct Deadline
{
	const Floor *floor; /* NULL if it is never over */
	int column;			/* of the input */
	int timeline;
	int64 grace;
} Deadline;

typedef struct InputNode
{
	PlanNode node;
	int input; /* its index in the plan's inputs */
	bool is_stream;
} InputNode;

/* Stateless work: either filters and outputs, or a query for PostgreSQL's executor. */
typedef struct MapNode
{
	PlanNode node;
	List *filters; /* each sees only the rows that passed the ones before */
	List *outputs;

	/*
	 * Reads the batch as the named tuplestore WEIR_BATCH_NAME, whose columns
	 * are the input's and then the row's number, an int4.  Returns the columns
	 * that the node adds to the input's, and then that number.
	 */
	Query *query;

	/* Input rows change and results may not be repeatable, so they are kept until settled. */
	bool remember;
	Deadline settled;

	/* If the query gives each row its hopping windows, their size less their slide; else 0. */
	int64 hop_overlap;
	int hop_column; /* of the input: the time */
} MapNode;

#define WEIR_BATCH_NAME "weir batch"

/* Rejects the rows that are too late, and passes on the rest. */
typedef struct GateNode
{
	PlanNode node;
	Deadline deadline;
	bool shared; /* it stands in for a reader, and takes late rows only if that does */
} GateNode;

/* One aggregate or window function call, whose arguments are input columns. */
typedef struct AggregateCall
{
	/*
	 * Each of aggref->args, junk ones too, is a plain Var, and so is aggfilter
	 * if there is one.  Vars in aggdirectargs count the node's keys instead.
	 */
	Aggref *aggref;
} AggregateCall;

/*
 * GROUP BY.  The output is the keys, then a column for each call.
 *
 * NODE_AGGREGATE: the keys are input columns 0 to nkeys - 1.  With no keys it
 * has a row even before any input, if always_one_row.  deadline.column is one
 * of the keys.
 *
 * NODE_HOP and NODE_SESSION: the output has window_start and window_end between
 * the keys and the calls.  deadline.column is the event's time, which is not a
 * key, and deadline.floor is that column's: a window is over when that floor has
 * reached its end.  A row whose time is NULL is in no window.
 */
typedef struct AggregateNode
{
	PlanNode node;
	int nkeys;
	int ncalls;
	AggregateCall *calls;
	bool always_one_row;
	Deadline deadline;
	bool final; /* emit each group once, when it is over, in the order of the deadline */

	/*
	 * Closed windows without events get a row.  For NODE_AGGREGATE, the keys
	 * that make up the window are the ones with the deadline column's base.
	 */
	bool fill;

	int64 size; /* of a hopping window, or a session's gap */
	int64 slide;
	int64 origin;
} AggregateNode;

/* A comparison of a column with a limit that rises with a clock.  NULL never passes. */
typedef struct ExpireNode
{
	PlanNode node;
	int column;
	const Floor *limit; /* the least value that the clock has not yet overtaken */
	int clock_input;	/* the plan's input whose watermark the clock is, or one of these: */
	bool begins;		/* rows are in the result once overtaken, rather than until */
	bool admits;		/* rows that are not yet overtaken when they come stay for ever */
} ExpireNode;

#define WEIR_WALL_CLOCK (-1)
#define WEIR_OWN_WATERMARK (-2)

/*
 * Adds columns whose values change with a clock.  Its expressions read the clock as
 * one more column of the input.  No output changes unless one of the turns does.
 */
typedef struct ClockNode
{
	PlanNode node;
	int clock_input; /* as in ExpireNode */
	Oid clock_type;
	List *outputs;
	List *turns; /* see turns.h */
} ClockNode;

/*
 * Holds rows until they are over, then releases them in the order of the
 * deadline's column, then of ties, then of arrival.  Rows that cancel out never
 * leave, so the output does not change.
 */
typedef struct OrderNode
{
	PlanNode node;
	Deadline deadline;
	int nties;
	SortColumn *ties;
} OrderNode;

/* left column <= right column, or the reverse, between values of shared/time.h. */
typedef struct JoinBound
{
	int columns[2]; /* of the left and the right input */
	int lesser;		/* the side whose value must be the lesser */
	bool strict;
} JoinBound;

typedef struct JoinSide
{
	int *keys; /* nkeys columns, of the same types and collations as the other side's */

	/* Rows that are past this on arrival are rejected as late. */
	Deadline admit;

	/* Rows past this can match nothing more, and leave the state. */
	Deadline retire;
} JoinSide;

/*
 * NODE_JOIN: the output is the left columns and then the right, which are NULL
 * for JOIN_SEMI and JOIN_ANTI.  Rows match if their keys are equal and not NULL
 * and all bounds and the condition hold.  If node.updating is false, rows
 * without a match are emitted when they retire; otherwise at once, and
 * withdrawn if a match comes.  A JOIN_ANTI that marks shows the rows with a
 * match too, and has a last column that says which a row is.
 *
 * NODE_ASOF: JOIN_INNER or JOIN_LEFT, without a condition.  bounds[0] limits
 * the right time from above, and any others limit that same column from below.
 * A left row waits until sides[0].retire, and is then joined to the matching
 * right row that is greatest in time, and among those first by ties.
 * sides[1].retire says when a right row, once a later one is past it too, can
 * no longer be the latest.
 *
 * NODE_NEIGHBOUR: the same match, but without waiting.  Or, if bounds[0] limits
 * the right time from below, the row that is least in time.  sides[1].retire then
 * says when no row of either side can come before a right one.  With nearest, that
 * row or the one before it, whichever is closer.
 */
typedef struct JoinNode
{
	PlanNode node;
	JoinType type;
	bool marks;
	bool nearest;
	int nkeys;
	int nsame; /* in the first so many keys, NULL matches NULL */
	JoinSide sides[2];
	int nbounds;
	JoinBound *bounds;
	Expr *condition; /* over the left and right columns together; repeatable; may be NULL */
	int nties;
	SortColumn *ties; /* of the right input */
} JoinNode;

/*
 * INTERSECT or EXCEPT.  The input has each distinct row once, followed by the
 * number of its copies on the left and on the right, which the output leaves out.
 */
typedef struct SetOpNode
{
	PlanNode node;
	bool intersect;
	bool all;
} SetOpNode;

typedef enum RankKind
{
	RANK_ROW_NUMBER,
	RANK_RANK,
	RANK_DENSE_RANK
} RankKind;

/*
 * The rows of each partition whose rank is above skip and at most limit.  The
 * output is the input's columns and then the rank, which is NULL unless
 * numbered.  Of append-only rows that tie, the earlier comes first.
 */
typedef struct RankNode
{
	PlanNode node;
	RankKind rank;
	int npartition;
	int *partition;
	int nsort;
	SortColumn *sort;
	int64 skip;
	int64 limit;
	bool numbered;
	bool complement;   /* the output is all the other rows, as for OFFSET */
	Deadline deadline; /* its column is one of the partition's */
	bool final;		   /* emit each partition once, when it is over */
} RankNode;

/*
 * Of append-only rows, the first of each key, unless that is more than memory
 * away in the deadline's column.  Without sort columns the first is the one that
 * comes first, and the output does not change.  With them, a row that sorts
 * before another must not be after it in time.
 */
typedef struct DedupNode
{
	PlanNode node;
	int nkeys;
	int *keys;
	int nsort;
	SortColumn *sort;
	Deadline deadline;
	int64 memory;
} DedupNode;

/*
 * Window functions over one window.  The output is the input's columns, then
 * one for each function.
 *
 * If in_order, the input is append-only and arrives sorted by the window's
 * ORDER BY, within each partition at least, and all peers of a row arrive in
 * its step.  deadline.column is then sort[0]'s, and no row below its floor is
 * still to come.  Each row is emitted once, when its values are known.
 *
 * Otherwise each partition that changed is computed again, and deadline.column
 * is one of the partition's.  If final, only once, when it is over.
 */
typedef struct OverNode
{
	PlanNode node;
	int npartition;
	int *partition;
	int nsort;
	SortColumn *sort;
	WindowClause *window; /* for its frame, whose offsets are Consts or keys */
	List *functions;	  /* WindowFuncs; arguments and filters are plain Vars or Consts */
	bool in_order;
	Deadline deadline;
	bool final;
} OverNode;

/*
 * The working table of a recursive query, whose input is the non-recursive term.  The
 * output is the input's columns and then the round in which the row came, an int4.
 */
typedef struct WorkNode
{
	PlanNode node;
	bool distinct;
	const PlanNode *recursion; /* which gives it the rows of later rounds */
} WorkNode;

/*
 * The inputs are a working table, and the recursive term that reads it.  Both have the
 * output's columns and then a round, for the term that of the rows which it read.  No
 * other node reads that table, or any node between the two.
 */
typedef struct RecursionNode
{
	PlanNode node;
	const char *name;
} RecursionNode;

typedef enum InputKind
{
	INPUT_STREAM,
	INPUT_VIEW,
	INPUT_TABLE
} InputKind;

/* A relation whose changes drive the view.  Each appears once, however often the query names it. */
typedef struct PlanInput
{
	InputKind kind;
	Oid relid;
	bool only; /* a table without its descendants */
	TupleDesc desc;
	AttrNumber *columns; /* by column of desc, its attribute */
	TableTimeOptions time;
} PlanInput;

typedef struct ViewPlan
{
	int nnodes;
	PlanNode **nodes; /* by id; the last is the root */
	int ninputs;
	PlanInput *inputs;

	/* The root's first columns are the result table's; hidden ones may follow. */
	int nresult;

	/*
	 * The root's time, if it has one: rows past settled no longer change, and
	 * rows past expired are removed.  Either floor may be NULL.
	 */
	Deadline settled;
	Deadline expired;

	List *relations;  /* OIDs of all that the query reads: a change to one outdates the plan */
	List *privileges; /* Queries, and OIDs of aggregates, for weir_plan_check_privileges() */
	List *aggregates;
	List *followed;	 /* OIDs of tables that it follows unasked; see plan/constant.c */
	bool reads_once; /* rows that need no event call a function whose result may change */
	List *remarks;	 /* for the author of a new query; see plan/remarks.c */
	List *choices;	 /* DefElems: what the planner has decided; see plan/choices.c */
} ViewPlan;

static inline const PlanNode *
weir_plan_root(const ViewPlan *plan)
{
	return plan->nodes[plan->nnodes - 1];
}

/* A table's time column, or InvalidAttrNumber. */
static inline AttrNumber
weir_input_time_attribute(const PlanInput *input)
{
	return input->time.column < 0 ? InvalidAttrNumber : input->columns[input->time.column];
}

static inline bool
weir_deadline_comes(const Deadline *deadline)
{
	return deadline->floor != NULL && deadline->grace != WEIR_FOREVER;
}

/* GROUP BY or DISTINCT, of any window or none. */
extern bool weir_node_is_grouping(const PlanNode *node);

/* Whether it is a JoinNode. */
extern bool weir_node_is_join(const PlanNode *node);

/* Whether a NULL keeps a row of one side from matching anything. */
extern bool weir_join_has_null(const JoinNode *join, int side, const Batch *batch, int row);

/* Whether it withdraws rows after "keep", for an operator that would else hold them for ever. */
extern bool weir_node_applies_keep(const PlanNode *node);

/* Whether it has an entry in the manifest. */
extern bool weir_node_has_state(const PlanNode *node);

/* The node's one deadline, or NULL if it has none or, being a join, several. */
extern Deadline *weir_node_deadline(const PlanNode *node);

/* For how long a node, or the result, takes late rows; WEIR_FOREVER if nothing is ever over. */
extern int64 weir_node_grace(const PlanNode *node);
extern int64 weir_plan_grace(const ViewPlan *plan);

/*
 * The first of a grouping's windows in which no event up to that reading counts:
 * its value in the deadline's column, or for hops and sessions its start.
 */
extern int64 weir_node_first_whole_window(const AggregateNode *grouping, const Progress *gone);

/* The root's column by which the output lets go of rows, as they settle or expire; or -1. */
extern int weir_plan_expiry_column(const ViewPlan *plan);

#endif
