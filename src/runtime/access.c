/*
 * access.c
 *		Decides who sees a view's status, errors and rejects.
 *
 * A reject holds a whole event, and a message may quote a value from any
 * relation that the query reads.  Being allowed to read a view, which may show
 * only totals, is therefore not enough to be shown either.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/table.h"
#include "catalog/version.h"
#include "catalog/view.h"
#include "log/log.h"
#include "runtime/access.h"

/* How much of a relation's rejects is shown; weir.rejects knows these numbers. */
typedef enum Clearance
{
	CLEARANCE_NONE,
	CLEARANCE_EXISTENCE,
	CLEARANCE_MESSAGE,
	CLEARANCE_EVENT
} Clearance;

typedef struct KnownClearance
{
	Oid relid;
	Clearance clearance;
} KnownClearance;

PG_FUNCTION_INFO_V1(weir_clearance);

static bool
owns(Oid relid)
{
	Oid owner = weir_relation_owner(relid);

	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

static bool
may_select(Oid relid)
{
	bool missing = false;

	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK;
}

bool
weir_may_see(Oid relid)
{
	return owns(relid) || may_select(relid) ||
		   pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK;
}

static bool
may_read_whole(Oid relid)
{
	return may_select(relid) && check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* A feed holds only columns that the view's owner reads anyway. */
static bool
may_read_logs(Oid relid, bool feeds_too)
{
	ViewProgress *progress = weir_progress_of(relid);

	for (int i = 0; progress != NULL && i < progress->ninputs; i++)
	{
		LogInfo *log = weir_log_read(progress->inputs[i].log);

		if (log == NULL || ((feeds_too || log->reader == 0) && !may_read_whole(log->relid)))
			return false;
	}
	return progress != NULL;
}

static bool
may_read_relations(const ViewDefinition *view)
{
	List *relids;
	List *others;
	bool has_row_security;
	ListCell *cell;

	extract_query_dependencies((Node *) weir_view_query(view), &relids, &others, &has_row_security);
	foreach(cell, relids)
	{
		if (lfirst_oid(cell) != view->query_view && !may_read_whole(lfirst_oid(cell)))
			return false;
	}
	return true;
}

static Clearance
find_clearance(Oid relid)
{
	ViewDefinition *view;

	if (!weir_may_see(relid))
		return CLEARANCE_NONE;
	if (superuser())
		return CLEARANCE_EVENT;
	LockRelationOid(relid, AccessShareLock);
	if ((view = weir_view_definition(relid)) == NULL)
		return may_read_whole(relid) ? CLEARANCE_EVENT : CLEARANCE_EXISTENCE;
	if (owns(relid))
		return may_read_logs(relid, false) ? CLEARANCE_EVENT : CLEARANCE_MESSAGE;
	if (may_read_logs(relid, true) && may_read_relations(view))
		return CLEARANCE_EVENT;
	return CLEARANCE_EXISTENCE;
}

Datum
weir_clearance(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	KnownClearance *known;

	if (fcinfo->flinfo->fn_extra == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(KnownClearance),
						   .hcxt = fcinfo->flinfo->fn_mcxt};

		fcinfo->flinfo->fn_extra =
			hash_create("Weir clearances", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	known = hash_search(fcinfo->flinfo->fn_extra, &relid, HASH_FIND, NULL);
	if (known == NULL)
	{
		Clearance clearance = find_clearance(relid);

		known = hash_search(fcinfo->flinfo->fn_extra, &relid, HASH_ENTER, NULL);
		known->clearance = clearance;
	}
	PG_RETURN_INT32(known->clearance);
}

const char *
weir_visible_error(Oid relid, const char *message)
{
	if (owns(relid) || find_clearance(relid) >= CLEARANCE_MESSAGE)
		return message;
	return "the error is shown only to the view's owner and to roles that may read its inputs";
}

void
weir_require_view(Oid relid, bool as_owner)
{
	char *name = get_rel_name(relid);

	weir_version_require_current();
	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!weir_is_view(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a continuous view", name));
	if (as_owner ? !owns(relid) : !weir_may_see(relid))
		aclcheck_error(as_owner ? ACLCHECK_NOT_OWNER : ACLCHECK_NO_PRIV, OBJECT_TABLE, name);
}

void
weir_require_primary(const char *function)
{
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot execute %s during recovery", function),
				errdetail("Continuous views run on the primary only."));
}
