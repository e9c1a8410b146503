/*
 * restore.h
 *		Recognizes the restoring of a dump, and holds views and sources back during it.
 */
#ifndef WEIR_CATALOG_RESTORE_H
#define WEIR_CATALOG_RESTORE_H

/* Whether the session seems to be restoring a dump, as a role that may. */
extern bool weir_restore_is_running(void);

/* Call when a restore has attached a view's guard, or has brought the rows of sources. */
extern void weir_restore_hold_back(void);

/* Call before any utility statement.  Reads no catalog. */
extern void weir_restore_before_utility(void);

#endif
