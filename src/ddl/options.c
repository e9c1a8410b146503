/*
 * options.c
 *		Reads the options of a continuous view, and notes the session's settings.
 *
 * Only what can be judged without the plan is checked here.  Durations stay
 * text, because their unit depends on the stream.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "catalog/stream.h"
#include "compat.h"
#include "ddl/options.h"
#include "shared/time.h"

static const char *const option_names[] = {
	"continuous", "replace", "force",	 "emit", "keep",	  "correct_for",  "fill",
	"on_error",	  "follow",	 "notify",	 "sink", "together",  "partial",	  "parallel",
	"clock",	  "time",	 "lateness", "idle", "max_ahead", "partition_by",
};

/* A stream's options that a view lacks.  Left to PostgreSQL, they would be merely "unrecognized".
 */
static const char *const stream_option_names[] = {"retention", "max_backlog", "arrival",
												  "position",  "timeline",	  "disorder"};

/* Settings that change what expressions return. */
static const struct
{
	const char *name;
	bool always; /* else only if the session has changed it: another server may lack the value */
} kept_settings[] = {
	{"search_path", true},
	{"TimeZone", true},
	{"DateStyle", true},
	{"IntervalStyle", true},
	{"extra_float_digits", true},
	{"bytea_output", true},
	{"default_text_search_config", true},
	{"timezone_abbreviations", false},
	{"lc_monetary", false},
	{"lc_numeric", false},
	{"lc_time", false},
	{"weir.vectorize", false},
};

bool
weir_options_have(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (option->defnamespace == NULL && strcmp(option->defname, name) == 0)
			return true;
	}
	return false;
}

static bool
is_among(const DefElem *option, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
		if (option->defnamespace == NULL && strcmp(option->defname, names[i]) == 0)
			return true;
	return false;
}

bool
weir_option_is_ours(const DefElem *option)
{
	return is_among(option, option_names, lengthof(option_names)) ||
		   is_among(option, stream_option_names, lengthof(stream_option_names));
}

static void
refuse_stream_option(ParseState *pstate, const DefElem *option)
{
	if (is_among(option, stream_option_names, lengthof(stream_option_names)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" is for streams, not for continuous views", option->defname),
				strcmp(option->defname, "retention") == 0
					? errhint("To remove a view's old rows, use the option \"keep\".")
					: errhint("Give it to the stream that the view reads."),
				parser_errposition(pstate, option->location));
}

static void
refuse_value(ParseState *pstate, DefElem *option, const char *expected)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for option \"%s\": \"%s\"", option->defname, defGetString(option)),
		errdetail_internal("%s", expected), parser_errposition(pstate, option->location));
}

static void
refuse_repeat(ParseState *pstate, DefElem *option)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"%s\" specified more than once", option->defname),
			parser_errposition(pstate, option->location));
}

static bool
read_flag(ParseState *pstate, DefElem *option)
{
	bool value = true;

	if (option->arg != NULL && !parse_bool(defGetString(option), &value))
		refuse_value(pstate, option, _("The value must be a Boolean."));
	return value;
}

/* Whether the value is the second of two words. */
static bool
read_choice(ParseState *pstate, DefElem *option, const char *first, const char *second)
{
	const char *value = defGetString(option);

	if (pg_strcasecmp(value, first) != 0 && pg_strcasecmp(value, second) != 0)
		refuse_value(pstate, option,
					 psprintf(_("Valid values are \"%s\" and \"%s\"."), first, second));
	return pg_strcasecmp(value, second) == 0;
}

/* NULL for "forever", which is the default. */
static char *
read_keep(DefElem *option)
{
	char *value = defGetString(option);

	return pg_strcasecmp(value, "forever") == 0 ? NULL : value;
}

static int
read_parallel(ParseState *pstate, DefElem *option)
{
	const char *text = defGetString(option);
	char *end;
	long value = strtol(text, &end, 10);

	if (end[strspn(end, " ")] != '\0' || value < 1 || value > WEIR_MAX_PARALLEL)
		refuse_value(
			pstate, option,
			psprintf(_("The value must be a number of workers from 1 to %d."), WEIR_MAX_PARALLEL));
	return (int) value;
}

static char *
read_name(ParseState *pstate, DefElem *option, const char *of)
{
	char *value = defGetString(option);

	if (value[0] == '\0' || strlen(value) >= NAMEDATALEN)
		refuse_value(pstate, option,
					 psprintf(_("A %s's name has 1 to %d bytes."), of, NAMEDATALEN - 1));
	return value;
}

static Oid
find_relation(List *name)
{
	Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(name), AccessShareLock, false);

	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a continuous view cannot use temporary relation \"%s\"", get_rel_name(relid)));
	return relid;
}

/* A name written as such, or a string of names with commas between them.  Each is a List. */
static List *
read_names(DefElem *option)
{
	List *names = NIL;
	const char *start;
	bool quoted = false;

	if (option->arg != NULL && IsA(option->arg, TypeName))
		return list_make1(((TypeName *) option->arg)->names);

	start = defGetString(option);
	for (const char *end = start;; end++)
	{
		if (*end == '"')
			quoted = !quoted;
		if (*end == '\0' || (*end == ',' && !quoted))
		{
			names = lappend(names,
							textToQualifiedNameList(cstring_to_text_with_len(start, end - start)));
			if (*end == '\0')
				return names;
			start = end + 1;
		}
	}
}

static List *
read_relations(DefElem *option)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, read_names(option))
		relations = list_append_unique_oid(relations, find_relation(lfirst(cell)));
	return relations;
}

static void
check_timed_table(Oid relid)
{
	const char *name = get_rel_name(relid);
	char kind = get_rel_relkind(relid);

	if (weir_is_stream(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("option \"time\" names a column of \"%s\", which is a stream", name),
				errhint("A stream has an option \"time\" of its own."));
	if (weir_is_view(relid))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("option \"time\" names a column of \"%s\", which is a continuous view", name),
			errhint("A continuous view passes on the event time of its own inputs."));
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("option \"time\" names a column of \"%s\", which is not a table", name),
				kind == RELKIND_VIEW ? errhint("Name the column of the table that it reads.") : 0);
}

static TimeColumn *
find_time_column(List *name)
{
	const char *column = strVal(llast(name));
	TimeColumn *time = palloc(sizeof(TimeColumn));

	time->relid = find_relation(list_truncate(list_copy(name), list_length(name) - 1));
	check_timed_table(time->relid);
	time->attnum = get_attnum(time->relid, column);
	if (time->attnum <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in option \"time\" does not exist in table \"%s\"",
					   column, get_rel_name(time->relid)));
	if (!weir_time_is_type(getBaseType(get_atttype(time->relid, time->attnum))))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of type %s cannot be a table's time", column,
					   format_type_be(get_atttype(time->relid, time->attnum))),
				errhint("Use timestamptz, timestamp, date or an integer type."));
	if (weir_generated_is_virtual(get_attgenerated(time->relid, time->attnum)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"time\" cannot name a virtual generated column"),
				errhint("Declare column \"%s\" as STORED.", column));
	return time;
}

static void
read_times(ParseState *pstate, DefElem *option, ContinuousOptions *options)
{
	ListCell *cell;

	foreach(cell, read_names(option))
	{
		TimeColumn *time;

		if (list_length(lfirst(cell)) < 2)
			refuse_value(pstate, option,
						 _("Name the column with its table, as in time = 'readings.ts'."));
		time = find_time_column(lfirst(cell));
		if (weir_view_time_column(options, time->relid) != InvalidAttrNumber)
			refuse_value(pstate, option, _("A table has one time column."));
		options->times = lappend(options->times, time);
	}
}

static void
check_time_options(const ContinuousOptions *options)
{
	const char *name = options->lateness	? "lateness"
					   : options->idle		? "idle"
					   : options->max_ahead ? "max_ahead"
											: NULL;

	if (name != NULL && options->times == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" of a continuous view needs option \"time\"", name),
				errhint("Name a table's time column, as in time = 'readings.ts'.  For a stream, "
						"set the stream's own option."));
}

static Oid
read_sink(ParseState *pstate, DefElem *option)
{
	List *relations = read_relations(option);

	if (list_length(relations) != 1)
		refuse_value(pstate, option, _("A continuous view has one sink."));
	return linitial_oid(relations);
}

static List *
read_followed(DefElem *option)
{
	List *relations = read_relations(option);
	ListCell *cell;

	foreach(cell, relations)
	{
		const char *name = get_rel_name(lfirst_oid(cell));

		if (weir_is_stream(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("option \"follow\" names \"%s\", which is a stream", name),
					errhint("Name only tables.  A view always reads the events of its streams."));
		if (weir_is_view(lfirst_oid(cell)))
			ereport(
				NOTICE,
				errmsg("continuous view \"%s\" is followed even without option \"follow\"", name));
	}
	return relations;
}

/*
 * The grammar reads a bare word as a type's name.  So it takes "t[]", "t(1)" and
 * "SETOF t" as well, and turns "int" or "time" into a name in pg_catalog.
 */
static void
check_bare_value(ParseState *pstate, DefElem *option)
{
	const TypeName *word = (const TypeName *) option->arg;

	if (word == NULL || !IsA(word, TypeName))
		return;
	if (word->arrayBounds != NIL || word->typmods != NIL || word->setof || word->pct_type ||
		((strcmp(option->defname, "notify") == 0 || strcmp(option->defname, "together") == 0) &&
		 strcmp(strVal(linitial(word->names)), "pg_catalog") == 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the value of option \"%s\" is not a plain name", option->defname),
				errhint("Put it in single quotes."), parser_errposition(pstate, option->location));
}

static void
read_option(ParseState *pstate, DefElem *option, CreateOptions *result)
{
	const char *name = option->defname;

	check_bare_value(pstate, option);
	if (strcmp(name, "continuous") == 0)
		result->continuous = read_flag(pstate, option);
	else if (strcmp(name, "replace") == 0)
		result->replace = read_flag(pstate, option);
	else if (strcmp(name, "force") == 0)
		result->force = read_flag(pstate, option);
	else if (strcmp(name, "partial") == 0)
		result->partial = read_flag(pstate, option);
	else if (strcmp(name, "emit") == 0)
		result->view.final = read_choice(pstate, option, "updates", "final");
	else if (strcmp(name, "keep") == 0)
		result->view.keep = read_keep(option);
	else if (strcmp(name, "correct_for") == 0)
		result->view.correct_for = defGetString(option);
	else if (strcmp(name, "partition_by") == 0)
		result->view.partition_by = defGetString(option);
	else if (strcmp(name, "fill") == 0)
		result->view.fill = read_flag(pstate, option);
	else if (strcmp(name, "on_error") == 0)
		result->view.stop_on_error = read_choice(pstate, option, "reject", "stop");
	else if (strcmp(name, "clock") == 0)
		result->view.live_clock = read_choice(pstate, option, "once", "live");
	else if (strcmp(name, "follow") == 0)
		result->view.follow = read_followed(option);
	else if (strcmp(name, "time") == 0)
		read_times(pstate, option, &result->view);
	else if (strcmp(name, "lateness") == 0)
		result->view.lateness = defGetString(option);
	else if (strcmp(name, "idle") == 0)
		result->view.idle = defGetString(option);
	else if (strcmp(name, "max_ahead") == 0)
		result->view.max_ahead = defGetString(option);
	else if (strcmp(name, "notify") == 0)
		result->view.notify = read_name(pstate, option, "channel");
	else if (strcmp(name, "parallel") == 0)
		result->view.parallel = read_parallel(pstate, option);
	else if (strcmp(name, "together") == 0)
		result->view.together = read_name(pstate, option, "group");
	else
		result->view.sink = read_sink(pstate, option);
}

static bool
is_setting(const DefElem *option)
{
	return option->defnamespace != NULL &&
		   strcmp(option->defnamespace, WEIR_SETTING_NAMESPACE) == 0;
}

/* Gives the session the value, which checks it.  Returns which setting that is. */
static int
apply_setting(ParseState *pstate, DefElem *option)
{
	for (int i = 0; i < (int) lengthof(kept_settings); i++)
	{
		if (pg_strcasecmp(option->defname, kept_settings[i].name) != 0)
			continue;
		set_config_option(kept_settings[i].name, defGetString(option), PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, ERROR, false);
		return i;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a continuous view does not keep setting \"%s\"", option->defname),
			parser_errposition(pstate, option->location));
}

/* The session's settings, but for those that options give. */
static List *
read_settings(ParseState *pstate, List *options)
{
	int level = NewGUCNestLevel();
	Bitmapset *given = NULL;
	List *settings = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		int index = apply_setting(pstate, option);

		if (bms_is_member(index, given))
			refuse_repeat(pstate, option);
		given = bms_add_member(given, index);
	}
	for (size_t i = 0; i < lengthof(kept_settings); i++)
	{
		const char *name = kept_settings[i].name;
		char *value = pstrdup(GetConfigOption(name, false, false));

		if (kept_settings[i].always || bms_is_member((int) i, given) ||
			strcmp(value, GetConfigOptionResetString(name)) != 0)
			settings =
				lappend(settings, makeDefElem(pstrdup(name), (Node *) makeString(value), -1));
	}
	AtEOXact_GUC(true, level);
	return settings;
}

static void
drop_idle_correction(ContinuousOptions *options)
{
	if (options->keep == NULL && options->correct_for != NULL &&
		pg_strcasecmp(options->correct_for, "forever") == 0)
		options->correct_for = NULL;
}

void
weir_options_parse(ParseState *pstate, List *options, CreateOptions *result)
{
	List *seen = NIL;
	List *settings = NIL;
	ListCell *cell;

	memset(result, 0, sizeof(CreateOptions));
	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (is_setting(option))
		{
			settings = lappend(settings, option);
			continue;
		}
		if (!weir_option_is_ours(option))
		{
			result->storage = lappend(result->storage, option);
			continue;
		}
		refuse_stream_option(pstate, option);
		if (weir_options_have(seen, option->defname))
			refuse_repeat(pstate, option);
		seen = lappend(seen, option);
		read_option(pstate, option, result);
	}

	if (!result->continuous && (list_length(seen) > 1 || settings != NIL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options of a continuous view cannot be given with continuous = false"));
	if ((result->force || result->partial) && !result->replace)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" applies only when a continuous view is replaced",
					   result->force ? "force" : "partial"));
	if (result->force && result->partial)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"force\" and \"partial\" cannot be given together"),
				errdetail("The one gives up the view's state, and the other keeps it."));
	drop_idle_correction(&result->view);
	check_time_options(&result->view);
	result->given_settings = settings;
	result->view.settings = read_settings(pstate, settings);
}

/* Gives an option its default.  False if it is one that only a new definition can change. */
static bool
reset_option(const char *name, ContinuousOptions *options)
{
	if (strcmp(name, "keep") == 0)
		options->keep = NULL;
	else if (strcmp(name, "correct_for") == 0)
		options->correct_for = NULL;
	else if (strcmp(name, "on_error") == 0)
		options->stop_on_error = false;
	else if (strcmp(name, "notify") == 0)
		options->notify = NULL;
	else if (strcmp(name, "sink") == 0)
		options->sink = InvalidOid;
	else if (strcmp(name, "together") == 0)
		options->together = NULL;
	else if (strcmp(name, "parallel") == 0)
		options->parallel = 0;
	else if (strcmp(name, "partition_by") == 0)
		options->partition_by = NULL;
	else if (strcmp(name, "lateness") == 0)
		options->lateness = NULL;
	else if (strcmp(name, "idle") == 0)
		options->idle = NULL;
	else if (strcmp(name, "max_ahead") == 0)
		options->max_ahead = NULL;
	else
		return false;
	return true;
}

void
weir_options_alter(ParseState *pstate, List *options, bool reset, CreateOptions *result)
{
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		refuse_stream_option(pstate, option);
		if (weir_options_have(seen, option->defname))
			refuse_repeat(pstate, option);
		seen = lappend(seen, option);
		if (!reset_option(option->defname, &result->view))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter option \"%s\" of a continuous view", option->defname),
					errhint("Use CREATE OR REPLACE CONTINUOUS VIEW."));
		if (reset && option->arg != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("RESET takes no value for option \"%s\"", option->defname));
		if (!reset)
			read_option(pstate, option, result);
	}
	drop_idle_correction(&result->view);
	check_time_options(&result->view);
}
