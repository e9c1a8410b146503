/*
 * renamed.h
 *		Views whose results show the name of a column that has been renamed.
 */
#ifndef WEIR_DDL_RENAMED_H
#define WEIR_DDL_RENAMED_H

#include "nodes/pg_list.h"

/* Call once a column of these relations, or an attribute of these types, has its new name. */
extern void weir_renamed_column(List *relids, const char *old_name);

#endif
