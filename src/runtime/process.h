/*
 * process.h
 *		The launcher and its workers.
 */
#ifndef WEIR_RUNTIME_PROCESS_H
#define WEIR_RUNTIME_PROCESS_H

/* Starts a view that has no progress row.  That is DDL, a layer above, so _PG_init() sets it. */
extern void (*weir_revive_hook)(Oid relid);

/* Likewise weir_lifecycle_renew(). */
extern bool (*weir_renew_hook)(Oid relid, bool whole);

/* For _PG_init(). */
extern void weir_launcher_register(void);

extern PGDLLEXPORT void weir_launcher_main(Datum arg);

/* The argument is the index of its slot, and bgw_extra holds the slot's generation. */
extern PGDLLEXPORT void weir_worker_main(Datum arg);

extern bool weir_am_worker(void);

#endif
