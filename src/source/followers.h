/*
 * followers.h
 *		Which views share a table's log, and which of its columns each reads.
 *
 * Whoever joins or leaves keeps out the writers of all the log's tables, and so
 * also others who join or leave.  Both return whether the log's columns changed.
 */
#ifndef WEIR_SOURCE_FOLLOWERS_H
#define WEIR_SOURCE_FOLLOWERS_H

#include "log/log.h"

/* The columns are the relation's; InvalidAttrNumber is passed over. */
extern bool weir_followers_join(int64 id, int64 view, int ncolumns, const AttrNumber *columns);
extern bool weir_followers_leave(int64 id, int64 view);

/* The ids of the views that read a table's log or feed. */
extern int64 *weir_followers_list(const LogInfo *log, int *count);

/* Whether a log of any kind has had that column for as long as the view has read it. */
extern bool weir_followers_has_column(const LogInfo *log, int64 view, const char *name);

#endif
