/*
 * alter.h
 *		Refuses the changes that would break a view or its hold on a table.
 */
#ifndef WEIR_DDL_ALTER_H
#define WEIR_DDL_ALTER_H

#include "catalog/objectaccess.h"
#include "nodes/plannodes.h"

#include "catalog/trigger.h"

/* Call before any utility statement runs. */
extern void weir_alter_check(Node *stmt);

/* Call when the statement has just made, changed or is about to drop one of Weir's triggers. */
extern void weir_alter_trigger(Node *stmt, ObjectAccessType access, const OwnTrigger *trigger);

/* Call when a table has been made the child of another. */
extern void weir_alter_check_inheritance(Oid child, Oid parent);

/* Call after CREATE TRIGGER, which is how a restore completes a view. */
extern void weir_alter_trigger_created(CreateTrigStmt *stmt);

/* Call after ALTER TABLE, which is how it completes a trigger. */
extern void weir_alter_table_altered(AlterTableStmt *stmt);

/* If it is an ALTER TABLE that changes Weir's options of a view, runs it, the rest by run. */
extern bool weir_alter_view_options(PlannedStmt *original, const char *text,
									void (*run)(PlannedStmt *pstmt, void *arg), void *arg);

#endif
