/*
 * replication.c
 *		Keeps logical replication away from what only Weir may write.
 *
 * Logs, state and results fit together only on the server that wrote them, but
 * a publication of all tables cannot leave any out.  So the subscriber does.
 * It neither copies a table that is missing from pg_subscription_rel nor applies
 * its changes or its TRUNCATE, and Weir deletes those rows in the transaction
 * that adds them, before any worker can see them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
#include "replication/logicalworker.h"
#include "replication/slot.h"
#include "replication/worker_internal.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/partitioned.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "ddl/replication.h"
#include "output/caveats.h"
#include "shared/shared.h"

/* A row of pg_subscription_rel. */
typedef struct Subscribed
{
	Oid subscription;
	Oid relid;
	char state;
	bool is_new; /* this transaction has added it */
} Subscribed;

static bool
is_own_table(Oid relid)
{
	return get_rel_namespace(relid) == get_namespace_oid(WEIR_INTERNAL_SCHEMA, false);
}

static bool
includes_own_tables(const Publication *publication)
{
	ListCell *cell;

	if (publication->alltables || list_member_oid(GetPublicationSchemas(publication->oid),
												  get_namespace_oid(WEIR_INTERNAL_SCHEMA, false)))
		return true;
	foreach(cell, GetPublicationRelations(publication->oid, PUBLICATION_PART_ROOT))
		if (is_own_table(lfirst_oid(cell)))
			return true;
	return false;
}

static void
check_publication(const Publication *publication)
{
	if (publication != NULL && includes_own_tables(publication))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("publication \"%s\" does not carry over the events of streams, sources, or "
					   "the state of continuous views",
					   publication->name),
				errdetail("A subscriber ignores the rows of Weir's own tables and of its "
						  "continuous views, and computes those views from its own inputs."),
				errhint("Use a standby or a dump for a whole copy.  For a subscriber without "
						"Weir, publish tables by name."));
}

static List *
list_subscribed(void)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *all = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_subscription_rel form = (Form_pg_subscription_rel) GETSTRUCT(tuple);
		Subscribed *row = palloc(sizeof(Subscribed));

		*row = (Subscribed){
			form->srsubid, form->srrelid, form->srsubstate,
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data))};
		all = lappend(all, row);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return all;
}

/* They remember that the table is theirs.  The lock keeps their successors waiting. */
static void
stop_workers(const Subscribed *row)
{
	char slot[NAMEDATALEN];

	LockSharedObject(SubscriptionRelationId, row->subscription, 0, AccessExclusiveLock);
	logicalrep_worker_stop(row->subscription, InvalidOid);
	logicalrep_worker_stop(row->subscription, row->relid);
	if (row->state == SUBREL_STATE_READY || row->state == SUBREL_STATE_SYNCDONE)
		return;
	ReplicationSlotNameForTablesync(row->subscription, row->relid, slot, sizeof(slot));
	ereport(WARNING, errcode(ERRCODE_WARNING),
			errmsg("the unfinished copy of \"%s\" is given up", get_rel_name(row->relid)),
			errhint("If the publisher has replication slot \"%s\", drop it.", slot));
}

static List *
list_sinks(void)
{
	List *sinks = NIL;
	ListCell *cell;

	foreach(cell, weir_view_list())
	{
		ViewDefinition *view = weir_view_definition(lfirst_oid(cell));

		if (view != NULL && OidIsValid(view->options.sink))
			sinks = lappend_oid(sinks, view->options.sink);
	}
	return sinks;
}

void
weir_replication_unsubscribe(void)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, list_subscribed())
	{
		const Subscribed *row = lfirst(cell);
		bool is_view = weir_is_view(row->relid) || OidIsValid(weir_partition_view(row->relid));

		if (!is_view && !is_own_table(row->relid))
			continue;
		if (is_view)
			ereport(NOTICE,
					errmsg("subscription \"%s\" ignores the published rows of continuous view "
						   "\"%s\"",
						   get_subscription_name(row->subscription, false),
						   get_rel_name(row->relid)),
					errdetail("Its rows are the result of its query on this server."));
		if (!row->is_new)
			stop_workers(row);
		RemoveSubscriptionRel(row->subscription, row->relid);
	}
	CommandCounterIncrement();
}

static void
check_subscribed_sinks(void)
{
	List *sinks = list_sinks();
	ListCell *cell;

	foreach(cell, list_subscribed())
	{
		const Subscribed *row = lfirst(cell);

		if (row->is_new && list_member_oid(sinks, row->relid))
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("subscribed table \"%s\" is also the sink of a continuous view",
						   get_rel_name(row->relid)),
					errdetail("If the publisher has the same view, the table gets its rows twice."),
					errhint("Leave it out of the publication, or drop this server's view."));
	}
}

static void
check_named_publication(const char *name)
{
	const Publication *publication;

	CommandCounterIncrement();
	publication = GetPublicationByName(name, true);
	check_publication(publication);
	if (publication != NULL)
		weir_caveats_of_publication(publication->oid);
}

void
weir_replication_after_utility(Node *stmt)
{
	ListCell *cell;

	if (IsA(stmt, CreatePublicationStmt))
		check_named_publication(((CreatePublicationStmt *) stmt)->pubname);
	else if (IsA(stmt, AlterPublicationStmt) && ((AlterPublicationStmt *) stmt)->options == NIL)
		check_named_publication(((AlterPublicationStmt *) stmt)->pubname);
	else if (IsA(stmt, CreateExtensionStmt) &&
			 strcmp(((CreateExtensionStmt *) stmt)->extname, "weir") == 0)
	{
		foreach(cell, GetAllTablesPublications())
			check_publication(GetPublication(lfirst_oid(cell)));
	}
	else if (IsA(stmt, CreateSubscriptionStmt) || IsA(stmt, AlterSubscriptionStmt))
	{
		weir_replication_unsubscribe();
		check_subscribed_sinks();
	}
}

/*
 * Whoever runs COMMIT PREPARED announces that transaction's batches.  A
 * subscription's worker does without the statement.  It finishes the prepared
 * transaction from within one of its own, which writes nothing.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && IsLogicalWorker() && MySubscription != NULL &&
		MySubscription->twophasestate == LOGICALREP_TWOPHASE_STATE_ENABLED &&
		!TransactionIdIsValid(GetTopTransactionIdIfAny()) && weir_is_installed())
		weir_wake_at_commit();
}

void
weir_replication_install_hook(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
}
