/*
 * partitioned.h
 *		The statements that make and alter a view with the option "partition_by".
 */
#ifndef WEIR_DDL_PARTITIONED_H
#define WEIR_DDL_PARTITIONED_H

#include "ddl/options.h"

/* The CREATE TABLE that takes the place of CREATE TABLE AS. */
extern CreateStmt *weir_partitioned_statement(const IntoClause *into, Query *query,
											  const CreateOptions *options);

/* For ContinuousOptions.storage: checks new parameters, and adds them to the former, or to NULL. */
extern char *weir_partitioned_storage(const char *former, List *parameters);

/* Before a statement runs: refuses it if it would take partitions out of Weir's hands. */
extern void weir_partitioned_check(Node *stmt);
extern void weir_partitioned_refuse_attach(Oid view);

/* Afterwards: has the partitions follow their view to a new owner or schema. */
extern void weir_partitioned_follow(Node *stmt);

#endif
