/*
 * partitioned.c
 *		Which column a result is partitioned by, and what that asks of its plan.
 *
 * The column is chosen at CREATE, and from then on the table says which it is.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/partitioned.h"
#include "plan/partitioned.h"

static bool
can_partition(const ViewPlan *plan, int column)
{
	const PlanNode *root = weir_plan_root(plan);

	return column >= 0 && column < plan->nresult && root->traits[column].floor != NULL &&
		   weir_time_is_type(getBaseType(TupleDescAttr(root->desc, column)->atttypid));
}

/*
 * A window has no floor above a ROLLUP or a join with a followed table, nor over a table without
 * event time.  Its author would still call it the window, if no other column could be meant.
 */
static int
find_only_time(const ViewPlan *plan)
{
	const PlanNode *root = weir_plan_root(plan);
	int found = -1;

	for (int column = 0; column < plan->nresult; column++)
	{
		Oid type = getBaseType(TupleDescAttr(root->desc, column)->atttypid);

		if (!weir_time_is_type(type) || weir_time_is_integer(type) ||
			(root->has_identity && !root->traits[column].identity))
			continue;
		if (found >= 0)
			return -1;
		found = column;
	}
	return found;
}

int
weir_plan_partition_column(const ViewPlan *plan, Oid view)
{
	int *columns = palloc(plan->nresult * sizeof(int));
	int count = 0;

	if (can_partition(plan, plan->expired.column))
		return plan->expired.column;
	for (int column = 0; column < plan->nresult; column++)
		if (can_partition(plan, column))
			columns[count++] = column;
	if (count > 0)
		return weir_plan_time_column(weir_plan_root(plan), columns, count);
	if (find_only_time(plan) < 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("option \"partition_by\" does not apply to continuous view \"%s\"",
				   get_rel_name(view)),
			errdetail("None of its columns is known to be its window or its event time."),
			errhint("Show the window or the time column, as a timestamp, a date or an integer.  "
					"For a table, name its time column in option \"time\"."));
	return find_only_time(plan);
}

static void
refuse_limit(const Planner *planner, int column, const char *detail)
{
	Oid view = planner->view->relid;

	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("option \"%s\" does not suit the partitions of continuous view \"%s\"",
				   planner->view->options.keep ? "keep" : "correct_for", get_rel_name(view)),
			errdetail_internal("%s", detail),
			errhint("Its table is partitioned by column \"%s\".  That must be the finest window or "
					"event time of the query.",
					get_attname(view, (AttrNumber) (column + 1), false)));
}

/*
 * Rows that never change can expire by any column with a floor: those of
 * "SELECT ts::date, id" go by the day, though the plan knows ts too.  Others
 * must expire by the column that they settle by, or a change might come for a
 * row whose partition is gone.
 */
void
weir_plan_limit_partitions(const Planner *planner, const PlanNode *root, ViewPlan *plan)
{
	int column = weir_partition_column(planner->view->relid);
	const Floor *floor = column < 0 ? NULL : root->traits[column].floor;

	if (column < 0)
		return;
	if (root->updating && weir_deadline_comes(&plan->settled) &&
		plan->settled.column >= plan->nresult)
		refuse_limit(planner, column, _("Its rows change until a time that they do not show."));
	if (planner->view->options.keep != NULL && !weir_deadline_comes(&plan->expired))
		refuse_limit(planner, column,
					 _("It would withdraw rows one by one, and drop no partition."));
	if (!weir_deadline_comes(&plan->expired) || plan->expired.column == column)
		return;
	if (root->updating || floor == NULL || floor->clock != plan->expired.floor->clock)
		refuse_limit(planner, column, _("Its rows would expire by another column."));
	plan->expired.floor = floor;
	plan->expired.column = column;
}
