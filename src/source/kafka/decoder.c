/*
 * decoder.c
 *		The list of formats, and the simplest of them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "source/kafka/decoder.h"

Slice
weir_decode_text(Slice bytes)
{
	char *text = pg_any_to_server(bytes.data, bytes.len, PG_UTF8);

	return text == bytes.data ? bytes : WEIR_SLICE(text, strlen(text));
}

static void
check_json(const Source *source)
{
	if (source->registry != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("format \"json\" takes no registry"), errhint("Add format => 'avro'."));
}

static Slice
decode_json(const Source *source, Slice bytes)
{
	return weir_decode_text(bytes);
}

static const Decoder json_decoder = {.name = "json", .check = check_json, .decode = decode_json};

/* The first is the default. */
static const Decoder *const decoders[] = {&json_decoder, &weir_avro_decoder};

const Decoder *
weir_decoder_of(const Source *source)
{
	for (int i = 0; i < lengthof(decoders); i++)
		if (source->format == NULL || pg_strcasecmp(source->format, decoders[i]->name) == 0)
			return decoders[i];
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown format \"%s\"", source->format),
			errhint("Valid formats are: json, avro."));
}
