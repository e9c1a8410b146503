/*
 * types.h
 *		Refuses changes to a type that would give its stored values another meaning.
 *
 * Logs and state hold an enum by its label, and a composite by the order of its
 * attributes.  Adding a label or an attribute is harmless, as is renaming an
 * attribute or the type.
 */
#ifndef WEIR_DDL_TYPES_H
#define WEIR_DDL_TYPES_H

#include "catalog/objectaccess.h"
#include "nodes/parsenodes.h"

/* Whether an access to a column, in the given statement, drops it or changes its type. */
extern bool weir_types_reshapes(Node *stmt, ObjectAccessType access);

/* Call when the statement has ended, since it may also have dropped what used the type. */
extern void weir_types_check_reshaped(Oid relid);
extern void weir_types_check_enum(AlterEnumStmt *stmt);

/* A value that broke a valid constraint could reach a view, whose dump would not restore. */
extern void weir_types_check_domain(AlterDomainStmt *stmt);

/* Refuses ALTER COLUMN TYPE where PostgreSQL would too, but in the name of an internal view. */
extern void weir_types_check_retype(Oid named, const char *column);

#endif
