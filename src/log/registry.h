/*
 * registry.h
 *		The rows of weir_internal.logs, and the lock that guards each log.
 */
#ifndef WEIR_LOG_REGISTRY_H
#define WEIR_LOG_REGISTRY_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "log/log.h"

/*
 * Whoever changes a log's row or removes its batches holds the log's lock until
 * the transaction ends.  Writers of batches take none.  The sequencer and trimming
 * never wait for it; DDL does, and so does a step that ends its writing to a feed.
 *
 * PIN and PLACE do not conflict, so a CREATE whose transaction stays open holds up
 * trimming, but no view.  ALTER keeps out everybody.
 */
#define LOG_LOCK_PIN RowShareLock		/* keeps trimming out */
#define LOG_LOCK_PLACE RowExclusiveLock /* of the one who makes entries */
#define LOG_LOCK_TRIM ExclusiveLock
#define LOG_LOCK_ALTER AccessExclusiveLock

extern bool weir_log_lock(int64 id, LOCKMODE mode, bool wait);

/* As of a snapshot, or the latest if that is NULL. */
extern LogInfo *weir_log_read_at(int64 id, Snapshot snapshot);

/* Creates an empty log.  The names are those of its columns. */
extern int64 weir_log_create(Oid relid, int64 reader, int ncolumns, char **names);

/* Writes the numbers back; the second also the columns and their defaults. */
extern void weir_log_save(const LogInfo *log);
extern void weir_log_save_columns(const LogInfo *log);

/* The stored column of that name, or -1. */
extern int weir_log_column(const LogInfo *log, const char *name);

#endif
