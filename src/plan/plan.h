/*
 * plan.h
 *		Turns a continuous view's query into a graph of operators.
 */
#ifndef WEIR_PLAN_H
#define WEIR_PLAN_H

#include "catalog/view.h"
#include "operator/node.h"

/*
 * Call between weir_view_enter() and weir_view_leave().  The plan is made in the
 * current context, and the same definition always gives the same plan.  Raises
 * ERRCODE_FEATURE_NOT_SUPPORTED for a query or option that cannot be maintained.
 */
extern ViewPlan *weir_plan_view(const ViewDefinition *view);

/* The same for a view that has no state to fit.  Store the plan's choices in its definition. */
extern ViewPlan *weir_plan_afresh(const ViewDefinition *view);

/* For a new query: raises an error if it has a key whose values cannot be compared. */
extern void weir_plan_check_keys(const ViewPlan *plan);

/* For a new query: says what becomes of the rows in it that need no event. */
extern void weir_plan_report_constants(const ViewPlan *plan, Oid view);

/* For a new query, planned afresh: says where else the view will differ from its SELECT. */
extern void weir_plan_report(const ViewPlan *plan);

/* Whether the query names a relation, though the plan may have found that it needs no row of it. */
extern bool weir_plan_names_relation(const ViewPlan *plan, Oid relid);

/* At that watermark, the time below which the view may ignore the deletion of a table's row. */
extern int64 weir_plan_frozen_below(const ViewPlan *plan, int64 watermark);

/* Raises an error unless the current user may read all that the query names. */
extern void weir_plan_check_privileges(const ViewPlan *plan);

/* Whether each event gives its rows once and for all, whatever the other events are. */
extern bool weir_plan_is_stateless(const ViewPlan *plan);

#endif
