/*
 * process.h
 *		The launcher and its workers.
 */
#ifndef WEIR_RUNTIME_PROCESS_H
#define WEIR_RUNTIME_PROCESS_H

/* For _PG_init(). */
extern void weir_launcher_register(void);

extern PGDLLEXPORT void weir_launcher_main(Datum arg);

/* The argument is the index of its slot, and bgw_extra holds the slot's generation. */
extern PGDLLEXPORT void weir_worker_main(Datum arg);

#endif
