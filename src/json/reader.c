/*
 * reader.c
 *		Finds the events in JSON, as text or as jsonb.
 *
 * Text goes through PostgreSQL's parser once, and no jsonb is made of it.  That
 * parser takes one document, and reports the first token of a second as an
 * error, which is how we learn where that begins.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonfuncs.h"
#include "utils/memutils.h"

#include "compat.h"
#include "json/reader.h"

#define FIRST_MEMBERS 12

typedef struct TextReader
{
	JsonLexContext *lex;
	MemoryContext scratch;
	JsonVisitor visit;
	void *arg;

	bool may_be_array;
	int level;	 /* of the events: 1 in an array, else 0 */
	int element; /* the number of the one that is being converted, in an array; else -1 */
	int count;	 /* of the document's events so far */

	JsonObject event;
	int capacity;
} TextReader;

static Slice
skip_mark(Slice text)
{
	int len = strlen(UTF8_BOM);

	if (GetDatabaseEncoding() == PG_UTF8 && text.len >= len &&
		memcmp(text.data, UTF8_BOM, len) == 0)
		return WEIR_SLICE(text.data + len, text.len - len);
	return text;
}

Jsonb *
weir_json_parse(Slice text)
{
	text = skip_mark(text);
	return DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(text.data, text.len))));
}

JsonbValue *
weir_json_parsed(JsonValue *value)
{
	Slice text = value->unparsed;

	if (text.data == NULL)
		return &value->parsed;
	if (value->parsed.type == jbvNumeric)
		value->parsed.val.numeric = DatumGetNumeric(
			DirectFunctionCall3(numeric_in, CStringGetDatum(pnstrdup(text.data, text.len)),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	else
		JsonbToJsonbValue(weir_json_parse(text), &value->parsed);
	value->unparsed.data = NULL;
	return &value->parsed;
}

JsonObject
weir_json_members(JsonbValue *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(object->val.binary.data);
	JsonObject result = {.whole.parsed = *object,
						 .nmembers = (int) JsonContainerSize(object->val.binary.data)};
	JsonbValue key;

	result.members = palloc_extended(result.nmembers * sizeof(JsonMember), MCXT_ALLOC_HUGE);
	(void) JsonbIteratorNext(&iterator, &key, true);
	for (JsonMember *member = result.members; member < result.members + result.nmembers; member++)
	{
		(void) JsonbIteratorNext(&iterator, &key, true);
		(void) JsonbIteratorNext(&iterator, &member->value.parsed, true);
		member->key = WEIR_SLICE(key.val.string.val, key.val.string.len);
		member->value.unparsed.data = NULL;
	}
	return result;
}

static void
refuse_event(const char *type)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("an event must be a JSON object, not a JSON %s", type));
}

static void
name_element(void *index)
{
	if (*(int *) index >= 0)
		errcontext("element %d of the JSON array", *(int *) index);
}

static void
visit_jsonb(JsonbValue *value, MemoryContext scratch, JsonVisitor visit, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	JsonObject event;

	if (value->type != jbvBinary || !JsonContainerIsObject(value->val.binary.data))
		refuse_event(JsonbTypeName(value));
	event = weir_json_members(value);
	visit(arg, &event);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
}

void
weir_json_read_jsonb(Jsonb *document, MemoryContext scratch, JsonVisitor visit, void *arg)
{
	int index = 0;
	ErrorContextCallback callback = {error_context_stack, name_element, &index};
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue value;

	if (!JB_ROOT_IS_ARRAY(document) || JB_ROOT_IS_SCALAR(document))
	{
		if (!JsonbExtractScalar(&document->root, &value))
			JsonbToJsonbValue(document, &value);
		visit_jsonb(&value, scratch, visit, arg);
		return;
	}
	iterator = JsonbIteratorInit(&document->root);
	error_context_stack = &callback;
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token != WJB_ELEM)
			continue;
		visit_jsonb(&value, scratch, visit, arg);
		index++;
	}
	error_context_stack = callback.previous;
}

static void
begin_event(TextReader *reader)
{
	reader->element = reader->level > 0 ? reader->count : -1;
	reader->count++;
}

static WeirJsonAction
on_array_start(void *arg)
{
	TextReader *reader = arg;

	if (reader->lex->lex_level == 0 && reader->may_be_array)
		reader->level = 1;
	else if (reader->lex->lex_level == reader->level)
	{
		begin_event(reader);
		refuse_event("array");
	}
	WEIR_JSON_GO_ON;
}

static WeirJsonAction
on_object_start(void *arg)
{
	TextReader *reader = arg;

	if (reader->lex->lex_level == reader->level)
	{
		reader->capacity = FIRST_MEMBERS;
		reader->event = (JsonObject){
			.whole = {.unparsed.data = reader->lex->token_start, .parsed.type = jbvBinary},
			.members = palloc(reader->capacity * sizeof(JsonMember))};
	}
	WEIR_JSON_GO_ON;
}

/* The parser is one token ahead when it says that a value has ended. */
static void
end_value(const JsonLexContext *lex, Slice *text)
{
	text->len = (int) (lex->prev_token_terminator - text->data);
}

static WeirJsonAction
on_object_end(void *arg)
{
	TextReader *reader = arg;

	if (reader->lex->lex_level == reader->level)
	{
		end_value(reader->lex, &reader->event.whole.unparsed);
		begin_event(reader);
		reader->visit(reader->arg, &reader->event);
		reader->element = -1;
		MemoryContextReset(reader->scratch);
	}
	WEIR_JSON_GO_ON;
}

static WeirJsonAction
on_member_start(void *arg, char *key, bool isnull)
{
	TextReader *reader = arg;
	JsonObject *event = &reader->event;

	CHECK_FOR_INTERRUPTS();
	if (reader->lex->lex_level != reader->level + 1)
		WEIR_JSON_GO_ON;
	if (event->nmembers == reader->capacity)
	{
		reader->capacity *= 2;
		event->members = repalloc_huge(event->members, reader->capacity * sizeof(JsonMember));
	}
	event->members[event->nmembers++] =
		(JsonMember){WEIR_SLICE(key, strlen(key)),
					 {.unparsed.data = reader->lex->token_start, .parsed.type = jbvBinary}};
	WEIR_JSON_GO_ON;
}

static WeirJsonAction
on_member_end(void *arg, char *key, bool isnull)
{
	TextReader *reader = arg;

	if (reader->lex->lex_level == reader->level + 1)
	{
		Slice *text = &reader->event.members[reader->event.nmembers - 1].value.unparsed;

		if (text->data != NULL)
			end_value(reader->lex, text);
	}
	WEIR_JSON_GO_ON;
}

static void
set_scalar(JsonValue *value, char *token, JsonTokenType type)
{
	JsonbValue *parsed = &value->parsed;

	parsed->type = type == JSON_TOKEN_STRING   ? jbvString
				   : type == JSON_TOKEN_NUMBER ? jbvNumeric
				   : type == JSON_TOKEN_NULL   ? jbvNull
											   : jbvBool;
	if (parsed->type != jbvNumeric)
		value->unparsed.data = NULL;
	if (parsed->type == jbvBool)
		parsed->val.boolean = type == JSON_TOKEN_TRUE;
	if (parsed->type == jbvString)
	{
		parsed->val.string.val = token;
		parsed->val.string.len = (int) strlen(token);
	}
}

static WeirJsonAction
on_scalar(void *arg, char *token, JsonTokenType type)
{
	TextReader *reader = arg;

	if (reader->lex->lex_level == reader->level + 1)
		set_scalar(&reader->event.members[reader->event.nmembers - 1].value, token, type);
	else if (reader->lex->lex_level == reader->level)
	{
		JsonValue value;

		set_scalar(&value, token, type);
		begin_event(reader);
		refuse_event(JsonbTypeName(&value.parsed));
	}
	WEIR_JSON_GO_ON;
}

/* Whether the parser has stopped at a further document. */
static bool
is_at_next(const JsonLexContext *lex, JsonParseErrorType result)
{
	return result == JSON_EXPECTED_END &&
		   memchr(lex->prev_token_terminator, '\n', lex->token_start - lex->prev_token_terminator);
}

static Slice
rest_from(Slice text, const char *start)
{
	return WEIR_SLICE(start, text.data + text.len - start);
}

void
weir_json_read_text(Slice text, bool is_element, MemoryContext scratch, JsonVisitor visit,
					void *arg)
{
	TextReader reader = {
		.scratch = scratch, .visit = visit, .arg = arg, .may_be_array = !is_element, .element = -1};
	JsonSemAction actions = {.semstate = &reader,
							 .array_start = on_array_start,
							 .object_start = on_object_start,
							 .object_end = on_object_end,
							 .object_field_start = on_member_start,
							 .object_field_end = on_member_end,
							 .scalar = on_scalar};
	ErrorContextCallback callback = {error_context_stack, name_element, &reader.element};
	JsonLexContext *lex = reader.lex = weir_json_lexer(skip_mark(text), true);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	JsonParseErrorType result;

	error_context_stack = &callback;
	while (is_at_next(lex, result = pg_parse_json(lex, &actions)))
	{
		/* Has the lexer read that token again. */
		lex->token_terminator = lex->token_start;
		reader.level = reader.count = 0;
	}
	if (result != JSON_SUCCESS)
		weir_json_raise(result, lex);
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(caller);
	weir_json_lexer_free(lex);
}

typedef struct Division
{
	JsonLexContext *lex;
	List *elements;
} Division;

static List *
add_piece(List *pieces, Slice piece)
{
	return lappend(pieces, memcpy(palloc(sizeof(Slice)), &piece, sizeof(Slice)));
}

static WeirJsonAction
on_element_start(void *arg, bool isnull)
{
	Division *division = arg;

	if (division->lex->lex_level == 1)
		division->elements =
			add_piece(division->elements, WEIR_SLICE(division->lex->token_start, 0));
	WEIR_JSON_GO_ON;
}

static WeirJsonAction
on_element_end(void *arg, bool isnull)
{
	Division *division = arg;

	if (division->lex->lex_level == 1)
		end_value(division->lex, llast(division->elements));
	WEIR_JSON_GO_ON;
}

/* What is not JSON reaches as far as its lines look like the rest of a document that was indented.
 */
static const char *
end_of_damage(Slice text)
{
	const char *end = text.data + text.len;
	const char *at = text.data;

	while (at < end && isspace((unsigned char) *at))
		at++;
	while ((at = memchr(at, '\n', end - at)) != NULL && ++at < end)
		if (!isspace((unsigned char) *at) && strchr("}]\",", *at) == NULL)
			return at;
	return end;
}

/* Escapes are left alone here, since one that text cannot hold spoils only its own event. */
List *
weir_json_divide(Slice text, bool *are_elements)
{
	Division division;
	JsonSemAction actions = {.semstate = &division,
							 .array_element_start = on_element_start,
							 .array_element_end = on_element_end};
	List *documents = NIL;
	JsonParseErrorType result;

	text = skip_mark(text);
	do
	{
		const char *end;

		CHECK_FOR_INTERRUPTS();
		division = (Division){weir_json_lexer(text, false)};
		result = pg_parse_json(division.lex, &actions);
		end = result == JSON_SUCCESS			 ? text.data + text.len
			  : is_at_next(division.lex, result) ? division.lex->token_start
												 : end_of_damage(text);
		weir_json_lexer_free(division.lex);
		documents = add_piece(documents, WEIR_SLICE(text.data, end - text.data));
		text = rest_from(text, end);
	} while (text.len > 0);

	*are_elements = list_length(documents) == 1;
	if (list_length(documents) > 1)
		return documents;
	return result == JSON_SUCCESS ? division.elements : NIL;
}
