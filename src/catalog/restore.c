/*
 * restore.c
 *		Recognizes the restoring of a dump, and holds views and sources back during it.
 *
 * A source could run once it has its row, and a view once it has its guard.  But
 * the dump goes on: to the triggers of streams, followed tables and sinks, to
 * policies and to privileges.  Nothing marks its end.  pg_restore disconnects,
 * so its sessions hold a lock until then.
 *
 * A script may instead be run by a migration tool or by psql's \i, on a
 * connection that stays for good.  So it only has a lease, which each statement
 * renews.  That ends with the session, with a change to the settings that the
 * script made, or after a pause.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "catalog/restore.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "shared/restore_end.h"

#define LONGEST_PAUSE_MS 5000

/* When this session's lease ends: DT_NOEND within a transaction, and 0 if it has none. */
static TimestampTz lease_end = 0;

/* Every script that pg_dump writes turns this setting off, and few other sessions do. */
bool
weir_restore_is_running(void)
{
	return !check_function_bodies && has_privs_of_role(GetUserId(), weir_extension_owner());
}

static bool
has_settings_of_script(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

static void
set_lease(TimestampTz end)
{
	lease_end = end;
	weir_shared_set_restore_end(end);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (lease_end != DT_NOEND ||
		(event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE))
		return;
	set_lease(has_settings_of_script()
				  ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LONGEST_PAUSE_MS)
				  : 0);
}

static void
at_session_end(int code, Datum arg)
{
	if (lease_end != 0)
		set_lease(0);
}

void
weir_restore_hold_back(void)
{
	static bool registered = false;

	if (strcmp(application_name, "pg_restore") == 0)
		weir_view_announce_restore();
	else if (has_settings_of_script())
	{
		if (!registered)
		{
			RegisterXactCallback(at_transaction_end, NULL);
			before_shmem_exit(at_session_end, 0);
			registered = true;
		}
		set_lease(DT_NOEND);
	}
}

void
weir_restore_before_utility(void)
{
	if (lease_end != 0 && lease_end > GetCurrentTimestamp())
		set_lease(DT_NOEND);
	else
		lease_end = 0;
}
