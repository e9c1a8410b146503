/*
 * lifecycle.h
 *		Starts views, starts them again, and clears up after them.
 *
 * All of it happens in the caller's transaction, which has an active snapshot.
 */
#ifndef WEIR_DDL_LIFECYCLE_H
#define WEIR_DDL_LIFECYCLE_H

#include "operator/node.h"

typedef struct RestartOptions
{
	bool replaced; /* it has a new definition */
	bool force;	   /* go on even if results that need events that are gone will be lost */
	bool from_now; /* take no retained event */
	bool faithful; /* fail unless the same events would be read, with the same outcome */
	bool whole;	   /* fail if closed windows would have to be left as they are */
} RestartOptions;

/* Checks a new view and gives it its progress row and feeds.  Returns its plan. */
extern ViewPlan *weir_lifecycle_start(Oid relid, bool from_now);

/* Has a view, and all views that read it, computed again.  Their rows stay until then. */
extern void weir_lifecycle_restart(Oid relid, RestartOptions options);

/* The same, unasked, if it loses nothing; with whole, if it mends every row.  Says if it did. */
extern bool weir_lifecycle_renew(Oid relid, bool whole);

/* Starts a view that was restored without its progress, or says why it must be rebuilt. */
extern void weir_lifecycle_revive(Oid relid);

/* Deletes all that was stored for a dropped relation, if it was a view. */
extern void weir_lifecycle_forget(Oid relid);

#endif
