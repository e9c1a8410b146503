/*
 * whole_rows.h
 *		Views that read whole rows, when a column of those is renamed or added.
 */
#ifndef WEIR_DDL_WHOLE_ROWS_H
#define WEIR_DDL_WHOLE_ROWS_H

#include "nodes/pg_list.h"

/* Call once a column of these relations, or an attribute of these types, has its new name. */
extern void weir_whole_rows_renamed(List *relids, const char *old_name);

/* Call once a followed table has a new column.  Warns of the views that this holds up. */
extern void weir_whole_rows_widened(Oid table);

#endif
