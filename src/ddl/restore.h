/*
 * restore.h
 *		Recognizes the restoring of a dump, and keeps views from starting during it.
 */
#ifndef WEIR_DDL_RESTORE_H
#define WEIR_DDL_RESTORE_H

/* Whether the session seems to be restoring a dump, as a role that may. */
extern bool weir_restore_is_running(void);

/* Call when CREATE TRIGGER has attached a view's guard. */
extern void weir_restore_completed_view(void);

/* Call before any utility statement.  Reads no catalog. */
extern void weir_restore_before_utility(void);

#endif
