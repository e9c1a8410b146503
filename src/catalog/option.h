/*
 * option.h
 *		Lists of options, as statements and foreign tables have them.
 */
#ifndef WEIR_CATALOG_OPTION_H
#define WEIR_CATALOG_OPTION_H

#include "nodes/parsenodes.h"

/* The first of the DefElems that has this name in any letter case, or NULL. */
static inline DefElem *
weir_option_find(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (pg_strcasecmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	return NULL;
}

#endif
