/*
 * source.h
 *		What the rest of Weir calls to run sources.
 *
 * Sources run in two kinds of worker.  A database with NOTIFY sources has one
 * listener, which must stay connected or notifications are lost.  All else is
 * done in turns by pollers, of which there is one more than there are stuck
 * turns, and which may leave between turns.
 *
 * The runtime starts and stops these processes.  What they do, and who wakes
 * them once they run, is this module's business.
 */
#ifndef WEIR_SOURCE_H
#define WEIR_SOURCE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum SourceRole
{
	SOURCE_LISTENER,
	SOURCE_POLLER
} SourceRole;

/* The workers that a database should have now, those that already run included. */
typedef struct SourceDemand
{
	Oid database;
	bool listener; /* possibly before CREATE EXTENSION has committed there */
	int pollers;
} SourceDemand;

/* For the shmem_request and shmem_startup hooks; the latter holds AddinShmemInitLock. */
extern void weir_sources_request_shmem(void);
extern void weir_sources_init_shmem(void);

/*
 * For the launcher; reads shared memory only.  Returns a SourceDemand for each
 * database that has sources, and when to ask again by the real clock (or
 * DT_NOEND).  Other changes are announced by weir_wake_launcher().
 */
extern List *weir_sources_demand(TimestampTz *next);

/*
 * Makes shared memory agree with this database's table of sources.  Some
 * worker must call it, in a transaction, when it first visits a database that
 * has Weir and after each weir_reload_at_commit().
 */
extern void weir_sources_reload(void);

/* For when a database, or the extension in it, has been dropped. */
extern void weir_sources_forget_database(Oid database);

/*
 * One round of a worker that is connected as a superuser, outside any
 * transaction.  A source's errors are caught and recorded.  Returns false if
 * the worker is not needed any more.  Otherwise the caller waits for its latch
 * or until *next (real clock; DT_NOEND for no limit), and calls again.
 */
extern bool weir_sources_run(SourceRole role, TimestampTz *next);

/*
 * The first half of weir.flush(): waits until all that the sources of these
 * streams (an OID list) can see now is committed to them.  Raises a failed
 * source's error.  Returns false at the deadline (real clock, or DT_NOEND).
 */
extern bool weir_sources_flush(List *streams, TimestampTz deadline);

/* Whether a source writes to this table. */
extern bool weir_sources_fill(Oid relid);

/* Waits until the listener has once taken up every channel, or until the deadline. */
extern void weir_sources_await_listener(TimestampTz deadline);

/* Removes the sources that write to or read from a relation that is being dropped. */
extern void weir_sources_forget(Oid relid);

/* For REASSIGN OWNED: the sources of these roles (an OID list) run as another from now on. */
extern void weir_sources_reassign(List *old_owners, Oid new_owner);

/* Lets sources follow a column of the relation that they read. */
extern void weir_sources_rename_column(Oid relid, const char *old_name, const char *new_name);

#endif
