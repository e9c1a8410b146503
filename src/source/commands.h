/*
 * commands.h
 *		What the SQL functions that add sources have in common.
 */
#ifndef WEIR_SOURCE_COMMANDS_H
#define WEIR_SOURCE_COMMANDS_H

#include "fmgr.h"

#include "source/definition.h"

/* For the relation in the first argument.  Checks the privilege if that is to be a stream. */
extern Source *weir_source_begin(FunctionCallInfo fcinfo, SourceKind kind);
extern void weir_source_add(const Source *source);

/* The first raises an error if the argument is null, and the second returns NULL. */
extern void weir_argument_require(FunctionCallInfo fcinfo, int number, const char *name);
extern char *weir_argument_text(FunctionCallInfo fcinfo, int number);

#endif
