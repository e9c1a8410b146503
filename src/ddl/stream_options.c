/*
 * stream_options.c
 *		SET and RESET of a stream's options, and warnings of those that do nothing.
 *
 * OPTIONS (...) makes its user say whether each option is added or changed.  SET
 * does not, so a deploy script can be run again.  PostgreSQL's grammar takes it
 * for a foreign table, and only the command refuses it.
 *
 * Options without effect are not refused, since dumps of 0.1 may have them.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "utils/rel.h"

#include "catalog/option.h"
#include "ddl/stream_options.h"

static bool
sets_options(const AlterTableCmd *command)
{
	return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions;
}

/* Returns the options that the stream has after the command, given those that it had before. */
static List *
translate_command(AlterTableCmd *command, List *options)
{
	bool reset = command->subtype == AT_ResetRelOptions;
	List *changes = NIL;
	ListCell *cell;

	weir_stream_check_option_names(castNode(List, command->def));
	foreach(cell, castNode(List, command->def))
	{
		DefElem *given = lfirst_node(DefElem, cell);
		DefElem *old = weir_option_find(options, given->defname);

		if (reset && given->arg != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("RESET takes no value for option \"%s\"", given->defname));
		if (reset && old != NULL)
		{
			changes =
				lappend(changes, makeDefElemExtended(NULL, old->defname, NULL, DEFELEM_DROP, -1));
			options = list_delete_ptr(options, old);
		}
		else if (!reset)
		{
			changes = lappend(changes, makeDefElemExtended(NULL, (old ? old : given)->defname,
														   (Node *) makeString(defGetString(given)),
														   old ? DEFELEM_SET : DEFELEM_ADD, -1));
			options = old ? options : lappend(options, given);
		}
	}
	command->subtype = AT_GenericOptions;
	command->def = (Node *) changes;
	return options;
}

Node *
weir_stream_options_translate(Node *stmt)
{
	AlterTableStmt *alter = (AlterTableStmt *) stmt;
	bool applies = false;
	List *options;
	ListCell *cell;
	Oid relid;

	if (!IsA(stmt, AlterTableStmt))
		return stmt;
	foreach(cell, alter->cmds)
		applies |= sets_options(lfirst_node(AlterTableCmd, cell));
	if (!applies || !weir_is_stream(RangeVarGetRelid(alter->relation, NoLock, true)))
		return stmt;
	relid = AlterTableLookupRelation(alter, AccessExclusiveLock);
	if (!weir_is_stream(relid))
		return stmt;

	alter = copyObject(alter);
	options = GetForeignTable(relid)->options;
	foreach(cell, alter->cmds)
		if (sets_options(lfirst(cell)))
			options = translate_command(lfirst(cell), options);
	return (Node *) alter;
}

static void
warn_of_column(Relation relation, const StreamOptions *stream, Form_pg_attribute column)
{
	ListCell *cell;

	if (column->attisdropped ||
		(!column->attgenerated && !weir_stream_fills(stream, column->attnum)))
		return;
	foreach(cell, GetForeignColumnOptions(RelationGetRelid(relation), column->attnum))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("option \"%s\" has no effect on column \"%s\"",
					   lfirst_node(DefElem, cell)->defname, NameStr(column->attname)),
				errdetail("The column does not take its values from events."));
}

void
weir_stream_options_warn(Relation relation, const StreamOptions *stream)
{
	const char *const for_event_time[] = {stream->max_ahead != WEIR_OFF ? "max_ahead" : NULL,
										  stream->disorder != DISORDER_KEEP ? "disorder" : NULL,
										  "timeline", stream->idle_us != WEIR_OFF ? "idle" : NULL};
	List *options = GetForeignTable(stream->relid)->options;

	for (int i = 0; i < lengthof(for_event_time) && !weir_stream_has_event_time(stream); i++)
		if (for_event_time[i] != NULL && weir_option_find(options, for_event_time[i]) != NULL)
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg("option \"%s\" has no effect on stream \"%s\"", for_event_time[i],
					   RelationGetRelationName(relation)),
				errdetail(
					"Its time is that of arrival, which follows the clock and is never out of order."),
				errhint(
					"Name the events' own time in the option \"time\", or leave this one out."));
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		warn_of_column(relation, stream, TupleDescAttr(RelationGetDescr(relation), i));
}
