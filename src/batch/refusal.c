/*
 * refusal.c
 *		Recognises an extension's function that refuses its arguments.
 *
 * hstore and PostGIS report a malformed value as XX000, which from the server or
 * from Weir means a bug.  Nothing in the error tells the two apart, and the call
 * may be anywhere: in a cast, a generated column, a trigger or a lookup.  So the
 * function manager's hook watches such functions, and adds a line to the context
 * of what they raise.  The SQLSTATE stays, since a user's handler may catch it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "batch/refusal.h"
#include "shared/worker.h"

#define MARK "function of an extension"

/* The hook is also called for functions that others watch, and for SECURITY DEFINER ones. */
typedef struct FunctionWatch
{
	bool ours;
	Datum next_private;
} FunctionWatch;

static bool session_watches = false;
static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_hook;

/* An index's or an aggregate's support function does not see the user's values alone. */
static bool
takes_internal(Form_pg_proc function)
{
	for (int i = 0; i < function->pronargs; i++)
		if (function->proargtypes.values[i] == INTERNALOID)
			return true;
	return false;
}

static bool
is_weirs(HeapTuple tuple)
{
	bool isnull;
	Datum library = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &isnull);

	return !isnull && strcmp(TextDatumGetCString(library), "$libdir/weir") == 0;
}

static bool
is_watched(Oid oid)
{
	Form_pg_proc function;
	HeapTuple tuple;
	bool watched;

	if (oid < FirstNormalObjectId || !(weir_am_worker() || session_watches))
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));
	if (!HeapTupleIsValid(tuple))
		return false;
	function = (Form_pg_proc) GETSTRUCT(tuple);
	watched = function->prolang == ClanguageId && function->provolatile != PROVOLATILE_VOLATILE &&
			  !takes_internal(function) && !is_weirs(tuple);
	ReleaseSysCache(tuple);
	return watched;
}

static bool
needs_hook(Oid function)
{
	return is_watched(function) || (next_needs_hook != NULL && next_needs_hook(function));
}

static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *private)
{
	FunctionWatch *watch = (FunctionWatch *) DatumGetPointer(*private);

	if (watch == NULL)
	{
		Assert(event == FHET_START);
		watch = MemoryContextAllocZero(function->fn_mcxt, sizeof(FunctionWatch));
		watch->ours = is_watched(function->fn_oid);
		*private = PointerGetDatum(watch);
	}
	if (event == FHET_ABORT && watch->ours)
		errcontext(MARK);
	if (next_hook != NULL)
		next_hook(event, function, &watch->next_private);
}

void
weir_refusal_watch(void (*work)(void *arg), void *arg)
{
	bool watched_before = session_watches;

	session_watches = true;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		session_watches = watched_before;
	}
	PG_END_TRY();
}

bool
weir_error_is_refusal(const ErrorData *error)
{
	return error->context != NULL && strstr(error->context, MARK) != NULL;
}

void
weir_refusal_install_hooks(void)
{
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
	next_hook = fmgr_hook;
	fmgr_hook = on_call;
}
