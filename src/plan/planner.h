/*
 * planner.h
 *		What the files of the planner share.
 *
 * The query is prepared, and then rewritten by the rules of rewrite/rewrite.h.
 *
 * The planner then walks it bottom-up, in the order in which SQL evaluates it,
 * and builds nodes as it goes.  Beside each node it carries what the node's
 * columns mean in the Query; binding an expression replaces those parts of it
 * with references to the columns.  Columns are added freely, and those that
 * turn out to be unused are emptied at the end.
 *
 * A relation or subquery is "streaming" if it reads a stream, a continuous view
 * or a followed table.  All else is looked up.  Whether its rows can also be
 * withdrawn is another matter: then its node is "updating".
 */
#ifndef WEIR_PLAN_PLANNER_H
#define WEIR_PLAN_PLANNER_H

#include "nodes/pathnodes.h"

#include "functions/window.h"
#include "plan/floor_terms.h"
#include "plan/plan.h"

typedef struct Planner
{
	const ViewDefinition *view;
	ViewPlan *plan;			/* being made */
	bool choosing;			/* it has no state yet, so any plan will do */
	struct Planner *reader; /* the plan that reads this view, if that is why it is planned */
	List *upstream;			/* plans of other views; kept by the outermost planner */
	bool follows_all;
	int nselects;		 /* planned so far */
	List *to_follow;	 /* OIDs of tables that this attempt has found it must follow */
	List *given;		 /* the PlanNodes of weir_plan_given() */
	int unfolded;		 /* recursive CTEs that have been given a number */
	List *recursions;	 /* those that are planned; see recursive.c */
	List *inputs;		 /* Sources */
	int bases;			 /* ColumnTraits.base values given out */
	List *filled;		 /* the AggregateNodes that fill would apply to */
	Oid lagging_view;	 /* an input whose rows have no event time, as they can lag its watermark */
	int groupings_above; /* of the part of the query that is being planned */
	bool has_slides;
	bool has_moving_parts;
	bool bounds_admit; /* in this attempt no bound on the clock takes a row away again */
	List *shared;	   /* the rows of WITH queries; see shared.c */
	int nshared;	   /* numbers given to such queries */
	int join_orders;   /* numbers given to orders; see optimize/order.c */
	bool keep_applied;
	bool correct_for_applied;
} Planner;

/* An input of the plan, whose node has a column for each of the relation's attributes. */
typedef struct PlannedInput
{
	PlanInput input;
	InputNode *node;
} PlannedInput;

/* A node, and for each column the expression of the Query that it holds, or NULL. */
typedef struct Rows
{
	PlanNode *node;
	List *exprs;
	bool shared; /* several nodes will read it, so none may absorb it */
} Rows;

/* A call of weir.tumble(), weir.hop() or weir.session() in FROM. */
typedef struct WindowCall
{
	WindowKind kind;
	WindowSpec spec;
	Index rti;
	Expr *time; /* of the type of the bounds */
} WindowCall;

/* One level of the Query. */
typedef struct Level
{
	Planner *planner;
	Query *query;
	WindowCall *grouped_window; /* left out of FROM, for GROUP BY to apply */
	List *tested;				/* subqueries that several tests may share; see sublink.c */
} Level;

/* An outer query keeps only the rows in which a ranking function is at most limit. */
typedef struct RankLimit
{
	AttrNumber resno;
	int64 limit;
} RankLimit;

/* The conditions of a join, and what they correlate. */
typedef struct JoinClause
{
	JoinType type;
	List *conditions;
	Relids right;  /* the relations of its right side */
	List *same[2]; /* each side's further keys, which match as in GROUP BY: NULL with NULL */
	bool marks;	   /* as in JoinNode */
	bool sifts;	   /* conditions on one side alone are to keep its other rows out of the state */
} JoinClause;

/* The distinct values that some rows have for keys.  Its rows hold those keys, and nothing else. */
typedef struct Domain
{
	List *keys;
	Rows rows;
} Domain;

/* The rows that OFFSET and LIMIT keep: those after skip, up to last or with -1 to the end. */
typedef struct RowRange
{
	int64 skip;
	int64 last;
} RowRange;

/* plan.c */
extern void weir_plan_refuse(const char *construct, const char *hint)
	__attribute__((noreturn, cold));
extern const ViewPlan *weir_plan_upstream(Planner *planner, Oid relid);

/*
 * choices.c.  A rule that changes how an accepted query is planned asks whether
 * it applies, once it has found something to change.  A decision with a value,
 * such as an order of joins, is recorded if planner->choosing and else recalled.
 * What is recalled may be NULL, or have been recorded for an earlier query.
 */
extern bool weir_plan_rule_applies(const Planner *planner, const char *name);
extern void weir_plan_record(const Planner *planner, const char *name, const char *value);
extern const char *weir_plan_recall(const Planner *planner, const char *name);

/* remarks.c.  The second is for a finished plan. */
extern void weir_plan_remark(const Planner *planner, int level, const char *message,
							 const char *detail, const char *hint);
extern void weir_plan_add_remarks(const Planner *planner);

/* prepare.c */
extern Query *weir_plan_prepare(Planner *planner, ViewPlan *plan);
extern void weir_plan_add_idle_input(Planner *planner);
extern void weir_plan_check_size(Query *query);
extern bool weir_plan_is_streaming(const Planner *planner, Node *node);
extern bool weir_plan_entry_is_streaming(const Planner *planner, const RangeTblEntry *entry);

/* expr.c */
extern List *weir_plan_conjuncts(Node *condition);
extern List *weir_plan_vars(Node *node, Relids relids, const Node *skipped);
extern Relids weir_plan_relids(Node *node);
extern List *weir_plan_lateral_vars(const RangeTblEntry *entry);
extern bool weir_plan_call_may_differ(Node *node);
extern bool weir_plan_is_repeatable(Node *node);
extern bool weir_plan_is_constant(Node *expr);
extern bool weir_plan_is_replaceable(Node *node);
extern Expr *weir_plan_cast(Expr *expr, Oid type);
extern Const *weir_plan_constant(Node *expr, const char *what);
extern Expr *weir_plan_null_like(const Node *expr);
extern Expr *weir_plan_not_null(Expr *expr);
extern Expr *weir_plan_only_if(List *conditions, Expr *expr);
extern bool weir_plan_equality(Node *condition, Expr **sides);
extern bool weir_plan_comparison(Node *condition, Expr **lesser, Expr **greater, bool *strict);

/* rows.c */
extern PlanNode *weir_plan_node(NodeKind kind, Size size, List *inputs, int ncolumns);
extern PlanNode *weir_plan_wrap(NodeKind kind, Size size, PlanNode *input, int nadded);
extern void weir_plan_copy_column(PlanNode *node, int column, const PlanNode *from,
								  int from_column);
extern void weir_plan_set_column(PlanNode *node, int column, Expr *expr);
extern void weir_plan_name_column(PlanNode *node, int column, const char *name);
extern Var *weir_plan_column_var(const PlanNode *node, int column, int varno);
extern int weir_plan_find_column(const Rows *rows, Node *expr);
extern Node *weir_plan_bind(const Rows *rows, Node *expr, int varno);
extern Rows weir_plan_map(Level *level, const Rows *rows, List *filters, List *outputs);
extern int *weir_plan_extend(Level *level, Rows *rows, List *exprs);
extern void weir_plan_hold(Level *level, Rows *rows, List *values, List *exprs);
extern List *weir_plan_copy_values(Level *level, Rows *rows, List *values);
extern Index weir_plan_reserve_entry(Level *level);
extern Rows weir_plan_project(Level *level, Rows rows, List *exprs);
extern SortColumn *weir_plan_sort_columns(Level *level, Rows *rows, List *clauses);

/* floors.c */
typedef struct Derivation Derivation;

extern ColumnTraits weir_plan_derive(Derivation *derivation, Expr *expr);
extern const Floor *weir_floor_bucket(const Floor *floor, Expr *expr, Oid input_type);
extern ColumnTraits weir_plan_traits(Planner *planner, Expr *expr, const ColumnTraits *input);
extern const Floor *weir_plan_limit(Expr *expr, const Floor *clock);

/* held_floors.c */
extern void weir_plan_bridge_bases(PlanNode *node, const PlanNode *input);
extern void weir_plan_hold_floors(ColumnTraits *traits, int count, int column, const Floor *until);
extern void weir_plan_renew_bases(Planner *planner, ColumnTraits *traits, int count);
extern void weir_plan_drop_floors(ColumnTraits *traits, int count);

/* buckets.c */
extern ColumnTraits weir_plan_bucket_traits(Planner *planner, Derivation *derivation, Expr *expr);

/* deadline.c */
extern bool weir_plan_is_limited(const Planner *planner);
extern int64 weir_plan_keep(const Planner *planner, FloorClock clock);
extern uint64 weir_plan_window_length(const Floor *floor);
extern int weir_plan_time_column(const PlanNode *node, const int *columns, int count);
extern Deadline weir_plan_deadline(Planner *planner, const PlanNode *node, const int *keys,
								   int nkeys);
extern Deadline weir_plan_deadline_on(Planner *planner, const PlanNode *node, int column,
									  const int *keys, int nkeys);
extern Deadline weir_plan_map_deadline(const Planner *planner, const PlanNode *input);
extern const Deadline *weir_plan_admission(const PlanNode *node, int input);
extern void weir_plan_forbid_late(PlanNode *node);
extern void weir_plan_confine_timelines(const ViewPlan *plan);
extern bool weir_plan_lags_watermark(const ViewPlan *plan);
extern void weir_plan_gate(Planner *planner, Rows *rows);
extern void weir_plan_shared_gate(Planner *planner, Rows *rows, const int *keys, int nkeys);
extern void weir_plan_order(Rows *rows, Deadline deadline, int nties, SortColumn *ties);
extern void weir_plan_expire(Rows *rows, int column, const Floor *limit, int clock_input,
							 bool begins);
extern void weir_plan_limit_history(Planner *planner, Rows *rows);

/* input.c */
extern PlannedInput *weir_plan_source(Planner *planner, Oid relid, bool only);
extern Rows weir_plan_relation(Level *level, Index rti);

/* table_time.c.  The last is for a finished plan. */
extern bool weir_plan_needs_time(const Planner *planner);
extern TableTimeOptions weir_plan_table_time(Planner *planner, Oid relid, PlanNode *node);
extern char *weir_plan_suggest_time(const Planner *planner);
extern void weir_plan_finish_table_times(const Planner *planner);

/* select.c */
extern Rows weir_plan_select(Planner *planner, Query *query, const RankLimit *rank_limit);
extern Rows weir_plan_subquery(Level *level, Index rti, Query *query, const RankLimit *rank_limit);
extern void weir_plan_name_columns(Level *level, Rows *rows, Index rti, List *vars);
extern Var *weir_plan_whole_row_var(const Level *level, Index rti);
extern Expr *weir_plan_whole_row(const Level *level, const Var *whole, List *columns);
extern RowRange weir_plan_row_range(const Query *query);

/* union.c */
extern Rows weir_plan_union(Level *level, List *branches, List *exprs);
extern Rows weir_plan_set_operation(Level *level);

/* recursive.c */
extern PlanNode *weir_plan_recursion(Level *level);

/* from.c */
extern Rows weir_plan_from(Level *level);

/* where.c */
extern bool weir_plan_slides(Node *condition);
extern void weir_plan_filter(Level *level, Rows *rows, List *conditions);

/* sublink.c */
extern bool weir_plan_semi_join(Level *level, Rows *rows, Node *condition);
extern void weir_plan_scalar_subqueries(Level *level, Rows *rows, Node *expr);
extern Rows weir_plan_without_from(Level *level);

/* lookup.c */
extern void weir_plan_lookup(Level *level, Rows *rows, Node *item, JoinType type, List *conditions,
							 List *exprs);

/* join.c */
extern Rows weir_plan_join(Level *level, Rows left, Rows right, const JoinClause *clause);

/* asof.c */
extern bool weir_plan_as_of(Level *level, Rows *rows, Index rti, Query *query, JoinType type);

/* lateral.c */
extern Rows weir_plan_lateral(Level *level, Rows rows, Index rti, JoinType type, List *on);

/* domain.c */
extern RangeTblEntry *weir_plan_given(Planner *planner, const PlanNode *node, int ncolumns);
extern PlanNode *weir_plan_given_node(const Planner *planner, const RangeTblEntry *entry);
extern List *weir_plan_held(const Level *level, const Rows *rows, List *exprs);
extern Domain weir_plan_domain(Level *level, Rows *rows, List *values);
extern Rows weir_plan_join_back(Level *level, Rows outer, const Domain *domain, Rows inner,
								JoinType type);
extern Rows weir_plan_join_by_pairs(Level *level, Rows left, Rows right, const JoinClause *clause);

/* constant.c */
extern Rows weir_plan_one_row(void);
extern void weir_plan_note_reads(Planner *planner, const PlanNode *input, Node *work);

/* windows.c */
extern WindowCall *weir_plan_window_call(const Level *level, Index rti);
extern bool weir_plan_window_is_grouped(const Level *level, const WindowCall *call);
extern void weir_plan_window_rows(Level *level, Rows *rows, const WindowCall *call);
extern Var *weir_plan_window_var(const WindowCall *call, AttrNumber bound);
extern void weir_plan_window_traits(Planner *planner, const WindowCall *call, const Floor *time,
									ColumnTraits *start, ColumnTraits *end);

/* group.c */
extern List *weir_plan_aggregates(const Query *query);
extern List *weir_plan_grouping_sets(const Query *query);
extern Expr *weir_plan_grouping_value(const GroupingFunc *call, List *set);
extern List *weir_plan_null_absent_keys(List *exprs, List *keys, List *present);
extern Expr *weir_plan_filtered(Expr *arg, Expr *filter);
extern Rows weir_plan_group(Level *level, Rows rows);
extern Rows weir_plan_distinct(Level *level, Rows rows, List *exprs, List *sides);

/* over.c */
extern void weir_plan_window_functions(Level *level, Rows *rows, const RankLimit *rank_limit);
extern bool weir_plan_ranking(const Expr *expr, RankKind *kind);
extern void weir_plan_rank(Level *level, Rows *rows, List *partition, List *order, RankKind kind,
						   int64 skip, int64 limit);
extern void weir_plan_offset(Level *level, Rows *rows, List *order, int64 skip);

/* dedup.c.  A window of this name stands for a LIMIT, which is no de-duplication. */
#define WEIR_LIMIT_WINDOW "weir limit"
extern bool weir_plan_dedup(Level *level, Rows *rows, const RankNode *rank);

/*
 * remember.c.  Call the first once the map has lost the outputs that nobody reads, and
 * the second for a finished plan.
 */
extern void weir_plan_decide_memory(const Planner *planner, MapNode *map);
extern void weir_plan_prolong_memories(const Planner *planner);

/* unread.c.  The first sets each numbered node's "read", by which the second goes. */
extern void weir_plan_empty_unread(const Planner *planner, ViewPlan *plan);
extern void weir_plan_narrow_inputs(const Planner *planner, ViewPlan *plan);

/* finish.c */
extern void weir_plan_finish(Planner *planner, ViewPlan *plan, PlanNode *root);

#endif
