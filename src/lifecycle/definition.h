/*
 * definition.h
 *		Writes the schema objects that catalog/view.h reads.
 */
#ifndef WEIR_LIFECYCLE_DEFINITION_H
#define WEIR_LIFECYCLE_DEFINITION_H

#include "catalog/view.h"

/* Makes a table that has the query's columns a continuous view.  Checks no privileges. */
extern void weir_definition_create(Oid relid, Query *query, const ContinuousOptions *options);

/* Stores view->options.  The caller's lock keeps steps out; readers need not wait. */
extern void weir_definition_set_options(ViewDefinition *view);

/* Removes the internal views and the guard, and leaves the table. */
extern void weir_definition_drop(const ViewDefinition *view);

/*
 * Makes the internal views part of the table, or independent objects again.
 * A dump does not carry these dependencies, so a restore binds them anew.
 */
extern void weir_definition_bind(const ViewDefinition *view);
extern void weir_definition_unbind(const ViewDefinition *view);

#endif
