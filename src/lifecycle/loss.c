/*
 * loss.c
 *		Tells the user, in numbers, what a change of a view would lose or leaves out.
 *
 * The numbers come from the view's table and its inputs' logs.  Nothing records
 * which groups the gone events went into, so a row counts as lacking events if
 * any of them could have had a part in it.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/lsyscache.h"

#include "lifecycle/loss.h"

static Oid
relid_of(const Start *start)
{
	return start->view->relid;
}

/* One sentence for each input that has lost events.  Returns how many the streams retain. */
static int64
describe_gone(StringInfo text, const Start *start)
{
	int64 retained = 0;

	for (int i = 0; i < start->plan->ninputs; i++)
	{
		const PlanInput *input = &start->plan->inputs[i];
		const LogInfo *log = input->kind == INPUT_STREAM ? weir_log_of_stream(input->relid) : NULL;

		retained += log ? log->events - log->gone_events : 0;
		if (!start->gone[i].any)
			continue;
		if (text->len > 0)
			appendStringInfoChar(text, ' ');
		if (i == 0 && OidIsValid(start->forsaken))
			appendStringInfo(text, _("It still counts rows that have been deleted from \"%s\"."),
							 get_rel_name(start->forsaken));
		else if (log != NULL)
			appendStringInfo(text, _("Events that stream \"%s\" no longer retains: %lld of %lld."),
							 get_rel_name(input->relid), (long long) log->gone_events,
							 (long long) log->events);
		else if (input->kind == INPUT_TABLE)
			appendStringInfo(text, _("It still counts rows that have been deleted from \"%s\"."),
							 get_rel_name(input->relid));
		else
			appendStringInfo(text, _("Option \"keep\" has removed rows from \"%s\"."),
							 get_rel_name(input->relid));
	}
	return retained;
}

static RowCount
count_lacking(const Start *start)
{
	const History *history = &start->history;

	return weir_history_count(relid_of(start), history->column,
							  history->kept_column >= 0 ? history->kept_below : WEIR_TIME_MIN,
							  history->touched_below);
}

static void
describe_ways_on(StringInfo hint, const Start *lost, const Carry *carry, int64 retained)
{
	const History *history = &lost->history;

	if (carry != NULL && carry->needs_partial)
		appendStringInfo(hint,
						 _("With \"partial\", the other aggregates stay exact, and the new ones "
						   "count from the %lld retained events on. "),
						 (long long) retained);
	if (history->ragged)
	{
		appendStringInfoString(
			hint, _("A view that reads this one can have wider windows, and loses nothing. With "
					"\"force\", events where the old windows meet the new may count twice, or not "
					"at all."));
		return;
	}
	if (history->column >= 0 && history->touched_below != WEIR_TIME_MAX &&
		lost->progress.times != NULL)
		appendStringInfoString(hint, _("Once the windows that count deleted rows have closed, "
									   "nothing is lost, and they stay as they are. "));
	else if (history->column >= 0 && history->touched_below != WEIR_TIME_MAX)
		appendStringInfoString(
			hint,
			_("Once the open windows lie within the retained events, nothing is lost, and the "
			  "older rows stay as they are; a longer \"retention\" brings that about. "));
	if (carry != NULL)
		appendStringInfoString(hint, _("A second view beside this one loses nothing. "));
	appendStringInfoString(hint, _("With \"force\", the groups that lack events are computed from "
								   "the retained ones alone, and lose the rest for good."));
}

void
weir_loss_refuse(const Start *lost, const Start *changed, const Carry *carry)
{
	StringInfo detail = makeStringInfo();
	StringInfo hint = makeStringInfo();
	int64 retained = describe_gone(detail, lost);
	RowCount count = count_lacking(lost);

	if (detail->len > 0)
		appendStringInfoChar(detail, ' ');
	if (lost->history.ragged)
		appendStringInfoString(
			detail, _("The new windows would overlap or displace old ones that must stay."));
	else if (count.rows > 0)
		appendStringInfo(detail, _("Groups or rows that may lack events: %lld of %lld."),
						 (long long) count.rows, (long long) count.total);
	else
		appendStringInfo(detail,
						 _("Rows that would stay: %lld. Those still to come would lack events."),
						 (long long) count.total);
	if (carry != NULL && carry->obstacle != NULL)
		appendStringInfo(detail, _(" The state of \"%s\" cannot be kept: %s."),
						 get_rel_name(relid_of(changed)), carry->obstacle);
	describe_ways_on(hint, lost, carry, retained);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("continuous view \"%s\" cannot be computed again in full",
				   get_rel_name(relid_of(lost))),
			errdetail_internal("%s", detail->data), errhint("%s", hint->data));
	pg_unreachable();
}

static void
report_unchanged(Oid relid, RowCount count, const char *reason)
{
	if (count.rows == 0)
		return;
	ereport(NOTICE,
			errmsg_plural("%lld of the %lld rows of continuous view \"%s\" stays as it is",
						  "%lld of the %lld rows of continuous view \"%s\" stay as they are",
						  count.rows, (long long) count.rows, (long long) count.total,
						  get_rel_name(relid)),
			errdetail("%s%s. New columns are NULL there.", reason,
					  count.windows > 0 ? psprintf(": %lld", (long long) count.windows) : ""));
}

void
weir_loss_report_restart(const Start *start)
{
	const ViewProgress *progress = &start->progress;

	if (progress->kept_column >= 0)
		report_unchanged(relid_of(start),
						 weir_history_count(relid_of(start), progress->kept_column, WEIR_TIME_MIN,
											progress->kept_below),
						 _("Windows that have lost events"));
}

static void
report_added_calls(const Start *start, const ViewPlan *plan, const AggregateNode *grouping)
{
	const char *name = get_rel_name(relid_of(start));
	StringInfo detail = makeStringInfo();
	int64 retained = describe_gone(detail, start);
	int column = weir_history_window_column(plan, grouping);
	Progress gone = WEIR_NO_PROGRESS;
	RowCount count;

	if (detail->len == 0)
		return;
	if (grouping->deadline.floor == NULL)
	{
		ereport(NOTICE,
				errmsg("new aggregates of continuous view \"%s\" count from the %lld retained "
					   "events on",
					   name, (long long) retained),
				errdetail_internal("%s", detail->data));
		return;
	}
	for (int i = 0; i < plan->ninputs; i++)
	{
		if (!start->gone[i].any)
			continue;
		gone.time = Max(gone.time, start->gone[i].upto.time);
		gone.position = Max(gone.position, start->gone[i].upto.position);
	}
	count = weir_history_count(relid_of(start), column, WEIR_TIME_MIN,
							   weir_node_first_whole_window(grouping, &gone));
	appendStringInfo(detail, _(" Rows concerned so far: %s%lld of %lld."),
					 column < 0 ? _("up to ") : "", (long long) count.rows,
					 (long long) count.total);
	ereport(
		NOTICE,
		column < 0 || grouping->final
			? errmsg("new aggregates of continuous view \"%s\" are NULL in the windows that have "
					 "lost events",
					 name)
			: errmsg_plural("new aggregates of continuous view \"%s\" are NULL in %lld window "
							"that has lost events",
							"new aggregates of continuous view \"%s\" are NULL in %lld windows "
							"that have lost events",
							count.windows, name, (long long) count.windows),
		errdetail_internal("%s", detail->data));
}

void
weir_loss_report_carry(const Start *start, const ViewPlan *plan, const Carry *carry)
{
	Oid relid = relid_of(start);
	ListCell *cell;

	/* Grouping sets have a grouping each.  One of each kind stands for the others. */
	for (int windowed = 0; windowed < 2; windowed++)
		foreach(cell, carry->extended)
		{
			if ((((AggregateNode *) lfirst(cell))->deadline.floor != NULL) != windowed)
				continue;
			report_added_calls(start, plan, lfirst(cell));
			break;
		}
	if (carry->change != RESULT_SAME && !carry->redraws)
		report_unchanged(relid, weir_history_count(relid, -1, 0, 0), _("They are final"));
	else if (carry->change != RESULT_SAME && carry->kept_column >= 0)
		report_unchanged(
			relid, weir_history_count(relid, carry->kept_column, WEIR_TIME_MIN, carry->kept_below),
			_("Windows that are over and have no state"));
}

void
weir_loss_report_settings(const ViewDefinition *view, List *held)
{
	ListCell *cell;

	foreach(cell, held)
		ereport(NOTICE,
				errmsg("continuous view \"%s\" keeps the value of \"%s\" that it had",
					   get_rel_name(view->relid), lfirst_node(DefElem, cell)->defname),
				errdetail("Its state was made under that value, and this session has another."),
				errhint("weir.definition() shows the view's settings."));
}
