/*
 * version.h
 *		Whether this library may read and write the extension's tables.
 *
 * A server runs a new library from its restart on, but each database keeps its
 * old tables until ALTER EXTENSION weir UPDATE.  In between, events are taken
 * in and all else waits.  Tables that the library does not know are not read.
 */
#ifndef WEIR_CATALOG_VERSION_H
#define WEIR_CATALOG_VERSION_H

#include "storage/lockdefs.h"

/* The library's; the same as default_version in weir.control. */
#define WEIR_VERSION "0.2"

typedef enum VersionState
{
	VERSION_CURRENT,
	VERSION_OUTDATED,  /* an earlier release's tables, which await the update */
	VERSION_UNREADABLE /* an unknown version, or tables that are not those of their version */
} VersionState;

/* The extension must be installed.  Cached, but may wait for an update that is under way. */
extern VersionState weir_version_state(void);

/* These raise 55000, with the cause and the way on, unless the state is good enough. */
extern void weir_version_require_current(void);
extern void weir_version_require_readable(void);

/* For weir_table_open(), once it has the lock. */
extern void weir_version_check_table(const char *name, LOCKMODE mode);

/* A table's OID if that is cached, or else InvalidOid.  Never waits. */
extern Oid weir_version_known_table(const char *name);

/* Around ALTER EXTENSION weir UPDATE. */
extern void weir_version_before_update(void);
extern void weir_version_after_update(void);

#endif
