/*
 * text.c
 *		Typed loops for length, lower, upper, translate and split_part.
 *
 * In every encoding that a server can have, a byte below 128 is an ASCII character and never
 * part of another.  So ASCII can be searched for and replaced byte by byte.  A string with other
 * characters goes to the function itself if they would have to be counted or changed.
 *
 * No result is longer than its argument, so one allocation serves a batch.
 */
#include "postgres.h"

#include "common/string.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "operator/kernel/kernel.h"

#define ASCII_CHARACTERS 128

/* What becomes of each byte.  No text has a zero, so that stands for nothing. */
typedef struct ByteMap
{
	uint8 to[PG_UINT8_MAX + 1];
	bool only_ascii; /* it is wrong for any other string */
} ByteMap;

typedef struct SplitField
{
	Slice delimiter;
	int number; /* from 1 */
} SplitField;

static inline bool
is_all_ascii(Slice string)
{
	uint8 bits = 0;

	for (int i = 0; i < string.len; i++)
		bits |= string.data[i];
	return bits < ASCII_CHARACTERS;
}

static bool
count_characters(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	for (int i = 0; i < count; i++)
	{
		Slice string = weir_slice_varlena(DatumGetPointer(args[0][i]));

		result[i] = is_all_ascii(string) ? Int32GetDatum(string.len) : weir_call_row(call, args, i);
	}
	return true;
}

/* Rows may share one large value, which their results will not. */
static char *
room_for_results(const Datum *strings, int count)
{
	Size size = 0;

	for (int i = 0; i < count; i++)
	{
		size += INTALIGN(VARHDRSZ + weir_slice_varlena(DatumGetPointer(strings[i])).len);
		weir_kernel_check_size(size, i + 1, count);
	}
	return MemoryContextAllocHuge(CurrentMemoryContext, size);
}

/* Makes a value of the bytes that have been put at VARDATA(*room), and moves past it. */
static inline Datum
finish_result(char **room, Size len)
{
	char *value = *room;

	SET_VARSIZE(value, VARHDRSZ + len);
	*room += INTALIGN(VARHDRSZ + len);
	return PointerGetDatum(value);
}

static bool
map_bytes(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	const ByteMap *map = call->detail;
	char *room = room_for_results(args[0], count);

	for (int i = 0; i < count; i++)
	{
		Slice string = weir_slice_varlena(DatumGetPointer(args[0][i]));
		uint8 *mapped = (uint8 *) VARDATA(room);
		Size len = 0;

		if (map->only_ascii && !is_all_ascii(string))
		{
			result[i] = weir_call_row(call, args, i);
			continue;
		}
		for (int at = 0; at < string.len; at++)
		{
			uint8 byte = map->to[(uint8) string.data[at]];

			mapped[len] = byte;
			len += byte != 0;
		}
		result[i] = finish_result(&room, len);
	}
	return true;
}

static ByteMap *
use_byte_map(CallKernel *call)
{
	ByteMap *map = palloc0(sizeof(ByteMap));

	for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
		map->to[byte] = (uint8) byte;
	call->loop = map_bytes;
	call->detail = map;
	return map;
}

/*
 * The function is asked what it makes of all of ASCII.  Where that is not as usual there is no
 * loop: in Turkish, lower('I') has no dot, and is not ASCII.
 */
static bool
plan_case(CallKernel *call, unsigned char (*usual)(unsigned char))
{
	char ascii[ASCII_CHARACTERS] = {0};
	char wanted[ASCII_CHARACTERS] = {0};
	ByteMap *map;

	if (!OidIsValid(call->collation))
		return false;
	for (int character = 1; character < ASCII_CHARACTERS; character++)
	{
		ascii[character - 1] = (char) character;
		wanted[character - 1] = (char) usual(character);
	}
	if (strcmp(wanted, TextDatumGetCString(OidFunctionCall1Coll(call->function, call->collation,
																CStringGetTextDatum(ascii)))) != 0)
		return false;
	map = use_byte_map(call);
	map->only_ascii = true;
	memcpy(&map->to[1], wanted, ASCII_CHARACTERS - 1);
	return true;
}

/* NULL unless the argument is a constant in ASCII. */
static const char *
ascii_constant(const CallKernel *call, int arg)
{
	const char *string =
		call->constants[arg] ? TextDatumGetCString(call->constants[arg]->constvalue) : NULL;

	return string != NULL && pg_is_ascii(string) ? string : NULL;
}

static bool
plan_translate(CallKernel *call)
{
	const char *from = ascii_constant(call, 1);
	const char *to = ascii_constant(call, 2);
	ByteMap *map;
	int to_len;

	if (from == NULL || to == NULL)
		return false;
	map = use_byte_map(call);
	to_len = (int) strlen(to);

	/* Of a character that is named twice, the first counts. */
	for (int i = (int) strlen(from) - 1; i >= 0; i--)
		map->to[(uint8) from[i]] = i < to_len ? to[i] : 0;
	return true;
}

/* Where the next delimiter begins, or else the end. */
static inline const char *
find_delimiter(const char *at, const char *end, Slice delimiter)
{
	for (; (at = memchr(at, delimiter.data[0], end - at)) != NULL; at++)
		if (delimiter.len == 1 ||
			(end - at >= delimiter.len && memcmp(at, delimiter.data, delimiter.len) == 0))
			return at;
	return end;
}

static bool
split_strings(CallKernel *call, const Datum *const *args, Datum *result, int count)
{
	SplitField field = *(const SplitField *) call->detail;
	char *room = room_for_results(args[0], count);

	for (int i = 0; i < count; i++)
	{
		Slice string = weir_slice_varlena(DatumGetPointer(args[0][i]));
		const char *end = string.data + string.len;
		const char *start = string.data;
		const char *stop = find_delimiter(start, end, field.delimiter);

		for (int number = 1; number < field.number && start < end; number++)
		{
			start = stop == end ? end : stop + field.delimiter.len;
			stop = find_delimiter(start, end, field.delimiter);
		}
		memcpy(VARDATA(room), start, stop - start);
		result[i] = finish_result(&room, stop - start);
	}
	return true;
}

/* A longer delimiter could make the search take the product of the lengths. */
#define MAX_DELIMITER_BYTES 16

static bool
plan_split(CallKernel *call)
{
	const char *delimiter = ascii_constant(call, 1);
	int len = delimiter ? (int) strlen(delimiter) : 0;
	SplitField *field;

	if (len == 0 || len > MAX_DELIMITER_BYTES || call->constants[2] == NULL ||
		DatumGetInt32(call->constants[2]->constvalue) < 1 || !OidIsValid(call->collation) ||
		!get_collation_isdeterministic(call->collation))
		return false;
	field = palloc(sizeof(SplitField));
	*field =
		(SplitField){WEIR_SLICE(delimiter, len), DatumGetInt32(call->constants[2]->constvalue)};
	call->loop = split_strings;
	call->detail = field;
	return true;
}

static bool
plan_text(CallKernel *call)
{
	switch (call->function)
	{
		case F_LENGTH_TEXT:
		case F_CHAR_LENGTH_TEXT:
		case F_CHARACTER_LENGTH_TEXT:
			call->loop = count_characters;
			return true;
		case F_LOWER_TEXT:
			return plan_case(call, pg_ascii_tolower);
		case F_UPPER_TEXT:
			return plan_case(call, pg_ascii_toupper);
		case F_TRANSLATE:
			return plan_translate(call);
		case F_SPLIT_PART:
			return plan_split(call);
		default:
			return false;
	}
}

bool
weir_call_text(CallKernel *call)
{
	if (call->constants[0] != NULL || !plan_text(call))
		return false;
	call->kernel.can_fail = true;
	return true;
}
