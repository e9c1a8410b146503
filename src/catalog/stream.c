/*
 * stream.c
 *		Reads and validates the options of streams and of their columns.
 *
 * The wrapper's validator sees options without their table, so it checks only
 * what needs no columns.  The rest is checked whenever the options are read,
 * which DDL does before it finishes.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "catalog/option.h"
#include "catalog/stream.h"
#include "compat.h"
#include "shared/time.h"

static const char *const stream_names[] = {"time",		"arrival",	   "position", "lateness",
										   "max_ahead", "disorder",	   "timeline", "idle",
										   "retention", "max_backlog", NULL};
static const char *const column_names[] = {"json", "epoch", "encoding", "kafka", NULL};
static const char *const no_names[] = {NULL};
static const char *const needing_time[] = {"lateness", "max_ahead", "disorder",
										   "timeline", "idle",		NULL};
static const char *const disorder_words[] = {"keep", "drop", "adjust", "error", NULL};
static const char *const epoch_words[] = {"d", "s", "ms", "us", "ns", NULL};
static const char *const encoding_words[] = {"base64", NULL};
static const char *const part_words[] = {"key",	   "timestamp",	  "partition",
										 "offset", "header:NAME", NULL};

static int
find_word(const char *const *words, const char *word)
{
	for (int i = 0; words[i] != NULL; i++)
		if (pg_strcasecmp(words[i], word) == 0)
			return i;
	return -1;
}

static char *
join_words(const char *const *words)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; words[i] != NULL; i++)
		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", words[i]);
	return text.data;
}

static int
parse_word(const char *option, const char *value, const char *const *words)
{
	int index = find_word(words, value);

	if (index < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option, value),
				errhint("Valid values are: %s.", join_words(words)));
	return index;
}

static char *
option_text(List *options, const char *name)
{
	DefElem *option = weir_option_find(options, name);

	return option ? defGetString(option) : NULL;
}

static void
name_option(void *name)
{
	errcontext("option \"%s\"", (const char *) name);
}

/* Calls a parser of PostgreSQL's, whose errors would not say which option they are about. */
static Datum
parse_with(PGFunction parser, const char *option, Datum value)
{
	ErrorContextCallback context = {error_context_stack, name_option, unconstify(char *, option)};
	Datum result;

	error_context_stack = &context;
	result = DirectFunctionCall1(parser, value);
	error_context_stack = context.previous;
	return result;
}

/* off is the word that turns the option off, if it has one. */
static int64
parse_duration(List *options, const char *name, Oid type, const char *off, int64 absent)
{
	const char *value = option_text(options, name);

	if (value == NULL)
		return absent;
	if (off != NULL && pg_strcasecmp(value, off) == 0)
		return WEIR_OFF;
	return weir_duration_parse(name, value, type);
}

static int64
parse_max_backlog(List *options)
{
	const char *value = option_text(options, "max_backlog");
	int64 bytes;

	if (value == NULL || pg_strcasecmp(value, "off") == 0)
		return WEIR_OFF;
	bytes = DatumGetInt64(parse_with(pg_size_bytes, "max_backlog", CStringGetTextDatum(value)));
	if (bytes <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"max_backlog\" must be above zero"),
				errhint("Give a size such as '1GB', or 'off'."));
	return bytes;
}

/* Takes the exact name first, and then the name as SQL would read it. */
static AttrNumber
parse_column(Oid relid, List *options, const char *name)
{
	const char *value = option_text(options, name);
	AttrNumber column;
	List *names;

	if (value == NULL)
		return strcmp(name, "time") == 0 ? parse_column(relid, options, "arrival")
										 : InvalidAttrNumber;
	column = get_attnum(relid, value);
	if (column <= 0 && SplitIdentifierString(pstrdup(value), ',', &names) &&
		list_length(names) == 1)
		column = get_attnum(relid, linitial(names));
	if (column <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in option \"%s\" does not exist in stream \"%s\"",
					   value, name, get_rel_name(relid)));
	if (weir_generated_is_virtual(get_attgenerated(relid, column)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"%s\" cannot name a virtual generated column", name),
				errhint("Declare column \"%s\" as STORED.", get_attname(relid, column, false)));
	return column;
}

static Oid
column_type(Oid relid, AttrNumber column)
{
	return column == InvalidAttrNumber ? InvalidOid : getBaseType(get_atttype(relid, column));
}

static void
refuse_type(Oid relid, AttrNumber column, const char *option, const char *wanted)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of type %s cannot be a stream's %s",
				   get_attname(relid, column, false), format_type_be(get_atttype(relid, column)),
				   option),
			errhint("Use %s.", wanted));
}

static void
parse_columns(StreamOptions *stream, List *options)
{
	Oid relid = stream->relid;

	stream->time = parse_column(relid, options, "time");
	stream->arrival = parse_column(relid, options, "arrival");
	stream->position = parse_column(relid, options, "position");
	stream->timeline = parse_column(relid, options, "timeline");
	stream->time_type = column_type(relid, stream->time);

	/* Weir makes these values itself, and checks no domain's constraints on them. */
	if (stream->arrival && get_atttype(relid, stream->arrival) != TIMESTAMPTZOID)
		refuse_type(relid, stream->arrival, "arrival", "timestamptz");
	if (stream->position && get_atttype(relid, stream->position) != INT8OID)
		refuse_type(relid, stream->position, "position", "bigint");
	if (stream->time && !weir_time_is_type(stream->time_type))
		refuse_type(relid, stream->time, "time", "timestamptz, timestamp, date or an integer type");
	if (stream->timeline &&
		!OidIsValid(
			lookup_type_cache(column_type(relid, stream->timeline), TYPECACHE_EQ_OPR)->eq_opr))
		refuse_type(relid, stream->timeline, "timeline", "a type that GROUP BY can compare");

	if (stream->time && stream->time == stream->position)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"time\" and \"position\" cannot name the same column"),
				errhint("Count windows need the position option only."));
	if (stream->timeline &&
		(stream->timeline == stream->time || weir_stream_fills(stream, stream->timeline)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a stream's timeline cannot be its time, arrival or position column"));
}

static void
parse_time_options(StreamOptions *stream, List *options)
{
	Oid type = stream->time_type;
	const char *disorder = option_text(options, "disorder");

	for (int i = 0; !stream->time && needing_time[i] != NULL; i++)
		if (option_text(options, needing_time[i]) != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" needs a stream with a time column", needing_time[i]),
					errhint("Name one in the option \"time\" or \"arrival\"."));

	stream->lateness = parse_duration(options, "lateness", type, NULL, 0);
	stream->max_ahead = parse_duration(options, "max_ahead", type, "off",
									   type == TIMESTAMPTZOID ? USECS_PER_HOUR : WEIR_OFF);
	stream->idle_us = parse_duration(options, "idle", TIMESTAMPTZOID, "off", WEIR_OFF);
	stream->disorder = disorder ? parse_word("disorder", disorder, disorder_words) : DISORDER_KEEP;

	if (stream->idle_us == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"idle\" must be above zero"),
				errhint("Give a duration such as '10 seconds', or 'off'."));
	if (stream->idle_us != WEIR_OFF && weir_time_is_integer(type) && !stream->timeline)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"idle\" cannot move integer time"),
				errdetail("An integer has no unit by which it could follow the clock."),
				errhint("Call weir.advance() when the source is quiet."));
}

bool
weir_is_stream(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   GetForeignServer(GetForeignServerIdByRelId(relid))->fdwid ==
			   get_foreign_data_wrapper_oid("weir", true);
}

void
weir_stream_require(Oid relid)
{
	const char *name;

	if (weir_is_stream(relid))
		return;
	name = get_rel_name(relid);
	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a stream", name));
}

AttrNumber
weir_stream_column(Oid relid, const char *option)
{
	return parse_column(relid, GetForeignTable(relid)->options, option);
}

StreamOptions *
weir_stream_options(Oid relid)
{
	StreamOptions *stream;
	List *options;

	if (!weir_is_stream(relid))
		return NULL;
	options = GetForeignTable(relid)->options;
	stream = palloc0(sizeof(StreamOptions));
	stream->relid = relid;
	parse_columns(stream, options);
	parse_time_options(stream, options);
	stream->retention_us =
		parse_duration(options, "retention", TIMESTAMPTZOID, "forever", USECS_PER_HOUR);
	stream->max_backlog_bytes = parse_max_backlog(options);
	return stream;
}

static void
check_names(List *options, const char *const *names)
{
	Bitmapset *seen = NULL;
	ListCell *cell;

	foreach(cell, options)
	{
		const DefElem *option = lfirst_node(DefElem, cell);
		const char *name = option->defnamespace
							   ? psprintf("%s.%s", option->defnamespace, option->defname)
							   : option->defname;
		int index = find_word(names, name);

		if (index < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized option \"%s\"", name),
					names[0] ? errhint("Valid options are: %s.", join_words(names))
							 : errhint("Only streams and their columns take options."));
		if (bms_is_member(index, seen))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("option \"%s\" provided more than once", names[index]));
		seen = bms_add_member(seen, index);
	}
}

void
weir_stream_check_option_names(List *options)
{
	check_names(options, stream_names);
}

MessagePart
weir_column_message_part(List *options, const char **header)
{
	const char *value = option_text(options, "kafka");
	int prefix = strlen("header:");

	if (value == NULL)
		return PART_NONE;
	if (list_length(options) > 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a column with option \"kafka\" can have no other"));
	if (pg_strncasecmp(value, "header:", prefix) != 0 || value[prefix] == '\0')
		return parse_word("kafka", value, part_words);
	*header = value + prefix + strspn(value + prefix, " ");
	return PART_HEADER;
}

PG_FUNCTION_INFO_V1(weir_stream_validator);
Datum
weir_stream_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	const char *value;

	check_names(options, catalog == ForeignTableRelationId ? stream_names
						 : catalog == AttributeRelationId  ? column_names
														   : no_names);
	if ((value = option_text(options, "json")) != NULL)
		parse_with(jsonpath_in, "json", CStringGetDatum(value));
	if ((value = option_text(options, "epoch")) != NULL)
		parse_word("epoch", value, epoch_words);
	if ((value = option_text(options, "encoding")) != NULL)
		parse_word("encoding", value, encoding_words);
	(void) weir_column_message_part(options, &value);
	PG_RETURN_VOID();
}

bool
weir_stream_may_use_time(Oid relid, AclMode privilege)
{
	AttrNumber time;

	if (pg_class_aclcheck(relid, GetUserId(), privilege) == ACLCHECK_OK)
		return true;
	time = weir_stream_options(relid)->time;
	return time != InvalidAttrNumber &&
		   pg_attribute_aclcheck(relid, time, GetUserId(), privilege) == ACLCHECK_OK;
}

void
weir_stream_check_time(Oid relid, AclMode privilege)
{
	if (!weir_stream_may_use_time(relid, privilege))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
}
