/*
 * caveats.c
 *		Tells the owner of a partitioned view where it differs from one that is not.
 *
 * The rows of a partition that is dropped are not deleted one by one, and so
 * nobody hears of them.  That is said by whichever statement comes last: the one
 * that sets "keep", or the one that makes a trigger or a publication.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_trigger.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/partitioned.h"
#include "catalog/trigger.h"
#include "output/caveats.h"

static void
report_drops(const ViewDefinition *view, const char *detail)
{
	if (view->options.keep != NULL)
		ereport(NOTICE,
				errmsg("option \"keep\" of continuous view \"%s\" drops whole partitions",
					   get_rel_name(view->relid)),
				errdetail_internal("%s", detail));
}

static void
report_triggers(const ViewDefinition *view)
{
	report_drops(view, _("No trigger fires for their rows."));
}

static bool
has_delete_trigger(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	const TriggerDesc *triggers = table->trigdesc;
	bool found = false;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		found |= TRIGGER_FOR_DELETE(triggers->triggers[i].tgtype) &&
				 !triggers->triggers[i].tgisinternal &&
				 strcmp(triggers->triggers[i].tgname, WEIR_GUARD_TRIGGER) != 0;
	table_close(table, NoLock);
	return found;
}

static List *
publications_of(Oid relid)
{
	List *publications = list_concat_unique_oid(GetRelationPublications(relid),
												GetSchemaPublications(get_rel_namespace(relid)));

	return list_concat_unique_oid(publications, GetAllTablesPublications());
}

static void
report_publication(const ViewDefinition *view, Oid oid)
{
	const Publication *publication = GetPublication(oid);

	if (!publication->pubviaroot)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("publication \"%s\" publishes the partitions of continuous view \"%s\" under "
				   "their own names",
				   publication->name, get_rel_name(view->relid)),
			errdetail("A subscriber stops at the first row of each new partition, until it has "
					  "a table of that name."),
			errhint("Set the publication's parameter publish_via_partition_root."));
	report_drops(view, psprintf(_("The subscribers of publication \"%s\" keep their rows."),
								publication->name));
}

static void
check_inputs(const ViewPlan *plan)
{
	for (int i = 0; i < plan->ninputs; i++)
	{
		Oid whole = weir_partition_view(plan->inputs[i].relid);

		if (OidIsValid(whole))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot follow \"%s\", which is a partition of continuous view \"%s\"",
						   get_rel_name(plan->inputs[i].relid), get_rel_name(whole)),
					errhint("Read that view, with a condition on its time."));
	}
}

void
weir_caveats_check(const ViewDefinition *view, const ViewPlan *plan)
{
	ListCell *cell;

	check_inputs(plan);
	if (view->options.partition_by == NULL)
		return;
	if (weir_partition_column(view->relid) < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot give option \"partition_by\" to existing continuous view \"%s\"",
					   get_rel_name(view->relid)),
				errdetail("A table cannot become partitioned."),
				errhint("Create a view with that option that reads this one, and then give this "
						"one a short \"keep\"."));

	if (view->options.notify != NULL)
		report_drops(view, _("Its channel gets one message with \"op\": \"expire\" in place of a "
							 "\"delete\" for each row."));
	if (has_delete_trigger(view->relid))
		report_triggers(view);
	foreach(cell, publications_of(view->relid))
		report_publication(view, lfirst_oid(cell));
}

/* NULL unless it is a partitioned view. */
static const ViewDefinition *
partitioned_view(Oid relid)
{
	return weir_partition_column(relid) >= 0 ? weir_view_definition(relid) : NULL;
}

void
weir_caveats_of_trigger(Oid relid)
{
	const ViewDefinition *view = partitioned_view(relid);

	if (view != NULL)
		report_triggers(view);
}

void
weir_caveats_of_publication(Oid publication)
{
	ListCell *cell;

	foreach(cell, weir_view_list())
	{
		const ViewDefinition *view = partitioned_view(lfirst_oid(cell));

		if (view != NULL && list_member_oid(publications_of(view->relid), publication))
			report_publication(view, publication);
	}
}
