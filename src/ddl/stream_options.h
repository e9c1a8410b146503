/*
 * stream_options.h
 *		SET and RESET of a stream's options, and warnings of those that do nothing.
 */
#ifndef WEIR_DDL_STREAM_OPTIONS_H
#define WEIR_DDL_STREAM_OPTIONS_H

#include "utils/relcache.h"

#include "catalog/stream.h"

/*
 * If a statement has SET (...) or RESET (...) on a stream, locks that and returns
 * a copy that has OPTIONS (...) in their place.  Else returns the statement.
 */
extern Node *weir_stream_options_translate(Node *stmt);

/* Warns of each option of the stream or its columns that can have no effect. */
extern void weir_stream_options_warn(Relation relation, const StreamOptions *stream);

#endif
