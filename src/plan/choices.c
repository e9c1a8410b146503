/*
 * choices.c
 *		Lets a view keep the plan that it began with.
 *
 * Stored state fits one plan.  So whatever the planner could do in more than one
 * way is decided once, when the view is created or computed again, and stored
 * with its definition.  A view of release 0.1 has no choices: no rule that has
 * been added since applies to it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "plan/planner.h"

const char *
weir_plan_recall(const Planner *planner, const char *name)
{
	ListCell *cell;

	foreach(cell, planner->plan->choices)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return strVal(lfirst_node(DefElem, cell)->arg);
	return NULL;
}

void
weir_plan_record(const Planner *planner, const char *name, const char *value)
{
	Assert(planner->choosing && weir_plan_recall(planner, name) == NULL);
	Assert(strlen(WEIR_CHOICE_PREFIX) + strlen(name) < NAMEDATALEN);
	planner->plan->choices =
		lappend(planner->plan->choices,
				makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1));
}

bool
weir_plan_rule_applies(const Planner *planner, const char *name)
{
	if (planner->choosing && weir_plan_recall(planner, name) == NULL)
		weir_plan_record(planner, name, "on");
	return weir_plan_recall(planner, name) != NULL;
}
