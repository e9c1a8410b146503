/*
 * first_step.c
 *		The first reads of a step whose views follow tables that they have yet to read.
 *
 * They are part of a view's first step, which has nothing to commit until it has
 * all of their rows.  See source/first_read.c for how they fit its cut.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "catalog/members.h"
#include "runtime/first_step.h"

#define LEAST_MEMORY_KB 64

static bool
is_unread(const StepPart *part, int input)
{
	return part->progress->inputs[input].row == WEIR_ROW_UNREAD;
}

static bool
is_named(const ViewPlan *plan, Oid relid)
{
	ListCell *query;
	ListCell *entry;

	foreach(query, plan->privileges)
		foreach(entry, lfirst_node(Query, query)->rtable)
			if (lfirst_node(RangeTblEntry, entry)->relid == relid)
				return true;
	return false;
}

/*
 * Leaves the partitions to be locked by those who read them, so that a first read
 * can let go of each.  Lookups lock theirs, as none has been planned yet.
 */
static void
unlock_descendants(const ViewPlan *plan, const PlanInput *input)
{
	ListCell *cell;

	foreach(cell, weir_members_list(input->relid, input->only, NULL))
		if (lfirst_oid(cell) != input->relid && !is_named(plan, lfirst_oid(cell)))
			weir_locks_let_go(lfirst_oid(cell));
}

bool
weir_first_step_lock(Step *step)
{
	StepPart *part = step->current;
	const ViewPlan *plan = part->runner->plan;
	bool alone = step->nparts == 1;
	int count = 0;

	for (int i = 0; i < plan->ninputs; i++)
	{
		count += is_unread(part, i);
		if (alone && is_unread(part, i))
			unlock_descendants(plan, &plan->inputs[i]);
	}
	if (count == 0)
		return true;

	part->first_reads = palloc0(plan->ninputs * sizeof(FirstRead *));
	for (int i = 0; i < plan->ninputs; i++)
	{
		const PlanInput *input = &plan->inputs[i];
		FirstReadRequest request = {.relid = input->relid,
									.only = input->only,
									.view = part->progress->id,
									.cursor = part->progress->inputs[i],
									.desc = input->desc,
									.columns = input->columns,
									.time_column = input->time.column,
									.memory_kb = Max(maintenance_work_mem / count, LEAST_MEMORY_KB),
									.may_unlock = alone};

		if (is_unread(part, i) && (part->first_reads[i] = weir_first_read_lock(&request)) == NULL)
			return false;
	}
	return true;
}

/* All first reads of a part, in the order of its inputs. */
static List *
list_reads(const StepPart *part)
{
	List *reads = NIL;

	for (int i = 0; part->first_reads != NULL && i < part->progress->ninputs; i++)
		if (part->first_reads[i] != NULL)
			reads = lappend(reads, part->first_reads[i]);
	return reads;
}

int64
weir_first_step_prepare(Step *step)
{
	bool fits = true;
	int64 rows = 0;
	ListCell *cell;

	foreach_part(part, step)
	{
		foreach(cell, list_reads(part))
		{
			fits &= weir_first_read_prepare(lfirst(cell));
			part->table_rows += weir_first_read_rows(lfirst(cell));
		}
		part->view->first_read = (FirstReadReport){part->table_rows, 0, GetCurrentTimestamp()};
		rows += part->table_rows;
	}
	return fits ? rows : -1;
}

void
weir_first_step_end(Step *step)
{
	ListCell *cell;

	foreach_part(part, step)
	{
		foreach(cell, list_reads(part))
			weir_first_read_end(lfirst(cell));
	}
}

void
weir_first_step_report(const StepPart *part)
{
	double done = 0;
	ListCell *cell;

	foreach(cell, list_reads(part))
		done +=
			weir_first_read_fraction(lfirst(cell)) * (double) weir_first_read_rows(lfirst(cell));
	part->view->first_read.done = (int64) done;
	part->view->first_read.moved_at = GetCurrentTimestamp();
}
