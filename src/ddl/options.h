/*
 * options.h
 *		The WITH clause of CREATE TABLE ... AS, read for a continuous view.
 */
#ifndef WEIR_DDL_OPTIONS_H
#define WEIR_DDL_OPTIONS_H

#include "parser/parse_node.h"

#include "catalog/view.h"

/* As in set.timezone = 'UTC', which takes the place of the session's setting. */
#define WEIR_SETTING_NAMESPACE "set"

typedef struct CreateOptions
{
	ContinuousOptions view; /* with the session's settings */
	bool continuous;
	bool replace;
	bool force;
	bool partial;
	List *given_settings; /* the DefElems that name one */
	List *storage;		  /* the DefElems that are not Weir's */
} CreateOptions;

/* Whether the list has an option of that name outside any namespace. */
extern bool weir_options_have(List *options, const char *name);
extern bool weir_option_is_ours(const DefElem *option);

/* Applies the options of one SET or RESET of ALTER TABLE to result->view. */
extern void weir_options_alter(ParseState *pstate, List *options, bool reset,
							   CreateOptions *result);

/* Locks the relations that the options name. */
extern void weir_options_parse(ParseState *pstate, List *options, CreateOptions *result);

#endif
