/*
 * replace.h
 *		Gives a view another definition, and keeps its state wherever that can be done.
 *
 * The caller holds ExclusiveLock or more on the view.
 */
#ifndef WEIR_DDL_REPLACE_H
#define WEIR_DDL_REPLACE_H

#include "ddl/options.h"
#include "lifecycle/carry.h"

/* Call before the definition changes.  NULL if the view could not run under it any more. */
extern PlannedView *weir_replace_begin(Oid relid);

/* Call once the new definition is stored.  from_now stands for WITH NO DATA. */
extern void weir_replace_end(Oid relid, PlannedView *former, const CreateOptions *options,
							 bool from_now);

/* Does all that for the commands of an ALTER TABLE that SET and RESET Weir's options. */
extern void weir_replace_options(Oid relid, List *commands, const char *text);

#endif
