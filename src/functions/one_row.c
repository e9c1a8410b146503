/*
 * one_row.c
 *		What the planner calls on to make a value of a subquery's rows.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "functions/one_row.h"

PG_FUNCTION_INFO_V1(weir_one_row);

Datum
weir_one_row(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_INT64(0) > 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row returned by a subquery used as an expression"));
	PG_RETURN_BOOL(PG_GETARG_INT64(0) == 1);
}

/* Not by the search path, and without the privilege to use the schema. */
static Oid
find_function(const char *schema, const char *name, const Oid *types, int ntypes)
{
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
								   PointerGetDatum(buildoidvector(types, ntypes)),
								   ObjectIdGetDatum(get_namespace_oid(schema, false)));

	if (!OidIsValid(function))
		elog(ERROR, "function %s.%s is missing", schema, name);
	return function;
}

Oid
weir_one_row_function(void)
{
	return find_function("weir_internal", "one_row", (Oid[]){INT8OID}, 1);
}

Oid
weir_first_aggregate(void)
{
	return find_function("weir", "first", (Oid[]){ANYELEMENTOID, ANYCOMPATIBLEOID}, 2);
}
