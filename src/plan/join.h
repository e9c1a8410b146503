/*
 * join.h
 *		The steps of planning a join, which join.c shares with the files for special joins.
 */
#ifndef WEIR_PLAN_JOIN_H
#define WEIR_PLAN_JOIN_H

#include "plan/planner.h"

/* A join's conditions, sorted. */
typedef struct JoinConditions
{
	Level *level;
	const JoinClause *clause;
	List *keys[2];	 /* each side's halves */
	List *halves[2]; /* of the bounds */
	List *bounds;	 /* JoinBounds, as yet without their columns */
	List *rest;
} JoinConditions;

/* Makes no nodes, so the caller can still plan the join in another way. */
extern JoinConditions weir_join_split(Level *level, const JoinClause *clause);

/* Gives both sides their columns for keys and bounds.  The draft has no deadlines. */
extern JoinNode weir_join_draft(const JoinConditions *split, Rows *sides);

/* A column's floor if that is in event time. */
extern const Floor *weir_join_floor(const Rows *side, int column);

extern bool weir_join_shares_clock(const Rows *sides);
extern void weir_join_retire(JoinNode *join, const Rows *sides, int side, const int *columns,
							 bool strict);
extern void weir_join_use_timelines(JoinNode *join, const Rows *sides);
extern void weir_join_limit_history(Level *level, const JoinNode *draft, Rows *sides);

extern Rows weir_join_make(Level *level, NodeKind kind, const JoinNode *draft, const Rows *sides);
extern void weir_join_forget_computed(Rows *rows);

/* arms.c.  Finds an OR by whose arms the join had better be made, and makes an inner join so. */
extern Node *weir_join_find_arms(const JoinConditions *split);
extern Rows weir_join_by_arms(const JoinConditions *split, Rows *sides, Node *condition);

/* hidden_keys.c.  The same for "x = ANY (array)". */
extern Node *weir_join_find_array(const JoinConditions *split);
extern Rows weir_join_by_elements(const JoinConditions *split, Rows *sides, Node *condition);

/* The clause with each IS NOT DISTINCT FROM between the sides as a key; NULL if it has none. */
extern JoinClause *weir_join_match_nulls(const JoinConditions *split);

#endif
