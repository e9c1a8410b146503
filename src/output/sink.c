/*
 * sink.c
 *		Inserts a view's changes into the table, foreign table or stream of its sink option.
 *
 * Each batch is one INSERT ... SELECT from a tuplestore, run as the view's
 * owner.  Privileges, policies, casts, defaults, triggers and routing are
 * therefore PostgreSQL's own.  Columns are matched anew each time, by the names
 * that they have then.
 */
#include "postgres.h"

#include "access/relation.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/queryenvironment.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "catalog/partitioned.h"
#include "catalog/stream.h"
#include "compat.h"
#include "output/sink.h"

#define WEIGHT_COLUMN "weight"
#define CHANGES_NAME "changes"

/* Stands for the weight among the sources of an insertion. */
#define WEIGHT_SOURCE (-1)

typedef struct Insertion
{
	Relation sink;
	int ncolumns;
	int *sources;		 /* by column, the result's column or WEIGHT_SOURCE */
	AttrNumber *targets; /* by column, the sink's attribute */
	bool weighted;
	List *unmatched; /* names of the result's columns that the sink lacks */
} Insertion;

static void
check_kind(const ViewDefinition *view, Relation sink)
{
	char kind = sink->rd_rel->relkind;

	if (RelationGetRelid(sink) == view->relid || weir_is_view(RelationGetRelid(sink)) ||
		OidIsValid(weir_partition_view(RelationGetRelid(sink))) ||
		(kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
		 kind != RELKIND_FOREIGN_TABLE))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be a sink", RelationGetRelationName(sink)),
				errdetail("A sink is an ordinary table, a foreign table or a stream."));
	if (sink->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("temporary table \"%s\" cannot be a sink", RelationGetRelationName(sink)),
				errdetail("Continuous views run in other sessions."));
}

static bool
match_column(Insertion *insertion, const char *name, int source)
{
	AttrNumber target = get_attnum(RelationGetRelid(insertion->sink), name);

	if (target <= 0)
		return false;
	insertion->sources[insertion->ncolumns] = source;
	insertion->targets[insertion->ncolumns++] = target;
	return true;
}

static void
check_weight(const ViewDefinition *view, const Insertion *insertion, bool name_is_taken)
{
	if (name_is_taken)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("continuous view \"%s\" cannot have both a sink and a column \"%s\"",
					   get_rel_name(view->relid), WEIGHT_COLUMN),
				errdetail("Its rows change, and the sink's column of that name says how."),
				errhint("Give the view's column another name."));
	if (!insertion->weighted)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("sink \"%s\" has no column \"%s\"", RelationGetRelationName(insertion->sink),
					   WEIGHT_COLUMN),
				errdetail("Rows of continuous view \"%s\" change, and that column gets +1 for a "
						  "row that came and -1 for one that went.",
						  get_rel_name(view->relid)),
				errhint("Add it as an integer column, or use emit = 'final'."));
}

static void
open_insertion(Insertion *insertion, const ViewDefinition *view, const ViewPlan *plan)
{
	bool name_is_taken = false;

	*insertion = (Insertion){.sink = relation_open(view->options.sink, RowExclusiveLock)};
	check_kind(view, insertion->sink);
	insertion->sources = palloc((plan->nresult + 1) * sizeof(int));
	insertion->targets = palloc((plan->nresult + 1) * sizeof(AttrNumber));
	for (int i = 0; i < plan->nresult; i++)
	{
		char *name = get_attname(view->relid, (AttrNumber) (i + 1), false);

		name_is_taken |= strcmp(name, WEIGHT_COLUMN) == 0;
		if (!match_column(insertion, name, i))
			insertion->unmatched = lappend(insertion->unmatched, name);
	}
	if (insertion->ncolumns == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("sink \"%s\" has none of the columns of continuous view \"%s\"",
					   RelationGetRelationName(insertion->sink), get_rel_name(view->relid)),
				errdetail("Columns are matched by name."));
	insertion->weighted = !name_is_taken && match_column(insertion, WEIGHT_COLUMN, WEIGHT_SOURCE);
	if (weir_plan_root(plan)->updating)
		check_weight(view, insertion, name_is_taken);
}

static const char *
target_name(const Insertion *insertion, int column)
{
	return NameStr(
		TupleDescAttr(RelationGetDescr(insertion->sink), insertion->targets[column] - 1)->attname);
}

static TupleDesc
describe_changes(const Insertion *insertion, TupleDesc root)
{
	TupleDesc desc = CreateTemplateTupleDesc(insertion->ncolumns);

	for (int i = 0; i < insertion->ncolumns; i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);

		if (insertion->sources[i] == WEIGHT_SOURCE)
			TupleDescInitEntry(desc, number, WEIGHT_COLUMN, INT4OID, -1, 0);
		else
			TupleDescCopyEntry(desc, number, root, (AttrNumber) (insertion->sources[i] + 1));
		namestrcpy(&TupleDescAttr(desc, i)->attname, target_name(insertion, i));
	}
	return desc;
}

/* Connects to SPI, and returns the statement that inserts the rows. */
static char *
connect_changes(const Insertion *insertion, TupleDesc desc, Tuplestorestate *rows)
{
	EphemeralNamedRelation changes = palloc0(sizeof(EphemeralNamedRelationData));
	StringInfoData statement;

	initStringInfo(&statement);
	appendStringInfo(
		&statement, "INSERT INTO %s (",
		quote_qualified_identifier(get_namespace_name(RelationGetNamespace(insertion->sink)),
								   RelationGetRelationName(insertion->sink)));
	for (int i = 0; i < insertion->ncolumns; i++)
		appendStringInfo(&statement, "%s%s", i > 0 ? ", " : "",
						 quote_identifier(target_name(insertion, i)));
	appendStringInfoString(&statement, ") SELECT * FROM " CHANGES_NAME);

	changes->md.name = CHANGES_NAME;
	changes->md.tupdesc = desc;
	changes->md.enrtype = ENR_NAMED_TUPLESTORE;
	changes->md.enrtuples = rows ? (double) tuplestore_tuple_count(rows) : 0;
	changes->reldata = rows;
	if (SPI_connect() != SPI_OK_CONNECT || SPI_register_relation(changes) != SPI_OK_REL_REGISTER)
		elog(ERROR, "could not prepare to write to a sink");
	return statement.data;
}

static void
check_privileges(const ViewDefinition *view, const Insertion *insertion)
{
	Oid relid = RelationGetRelid(insertion->sink);

	if (pg_class_aclcheck(relid, view->owner, ACL_INSERT) == ACLCHECK_OK)
		return;
	for (int i = 0; i < insertion->ncolumns; i++)
		if (pg_attribute_aclcheck(relid, insertion->targets[i], view->owner, ACL_INSERT) !=
			ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(insertion->sink->rd_rel->relkind),
						   RelationGetRelationName(insertion->sink));
}

void
weir_sink_check(const ViewDefinition *view, const ViewPlan *plan)
{
	Insertion insertion;
	TupleDesc desc;
	ListCell *cell;

	open_insertion(&insertion, view, plan);
	check_privileges(view, &insertion);

	/* Analyzing the statement finds the types that cannot be assigned. */
	desc = describe_changes(&insertion, weir_plan_root(plan)->desc);
	if (SPI_prepare(connect_changes(&insertion, desc, NULL), 0, NULL) == NULL)
		elog(ERROR, "could not prepare to write to a sink");
	SPI_finish();

	foreach(cell, insertion.unmatched)
		ereport(NOTICE, errmsg("sink \"%s\" has no column \"%s\", and will not get its values",
							   RelationGetRelationName(insertion.sink), (char *) lfirst(cell)));
	relation_close(insertion.sink, NoLock);
}

static Tuplestorestate *
collect_changes(const Insertion *insertion, TupleDesc desc, const Batch *batch)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc0(desc->natts * sizeof(bool));

	for (int row = 0; row < batch->nrows; row++)
	{
		/* Only a rebuild takes rows from an append-only view, and such a sink cannot be told. */
		if (!insertion->weighted && weir_batch_weight(batch, row) < 0)
			continue;
		for (int i = 0; i < desc->natts; i++)
		{
			int source = insertion->sources[i];

			if (source == WEIGHT_SOURCE)
				values[i] = Int32GetDatum(weir_batch_weight(batch, row));
			else
			{
				values[i] = batch->columns[source].values[row];
				isnull[i] = weir_column_isnull(&batch->columns[source], row);
			}
		}
		tuplestore_putvalues(rows, desc, values, isnull);
	}
	return rows;
}

bool
weir_sink_write(const ViewDefinition *view, const ViewPlan *plan, const Batch *batch)
{
	Insertion insertion;
	TupleDesc desc;
	Tuplestorestate *rows;
	bool may_be_remote;

	open_insertion(&insertion, view, plan);
	may_be_remote =
		insertion.sink->rd_rel->relkind != RELKIND_RELATION && !weir_is_stream(view->options.sink);
	desc = describe_changes(&insertion, batch->desc);
	rows = collect_changes(&insertion, desc, batch);

	/* At the commit, deferred triggers would no longer run as the owner. */
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	if (SPI_execute(connect_changes(&insertion, desc, rows), false, 0) < 0)
		elog(ERROR, "could not write to a sink");
	SPI_finish();
	tuplestore_end(rows);
	relation_close(insertion.sink, NoLock);
	return may_be_remote;
}
