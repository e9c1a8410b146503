/*
 * symbol.c
 *		Finds Weir's SQL functions, and recognizes them by the C function behind them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "functions/symbol.h"

bool
weir_function_has_symbol(Oid function, const char *symbol)
{
	char *library;
	char *name;

	fmgr_symbol(function, &library, &name);
	return library != NULL && name != NULL && strcmp(name, symbol) == 0;
}

Oid
weir_function_find(const char *schema, const char *name, const Oid *types, int ntypes)
{
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
								   PointerGetDatum(buildoidvector(types, ntypes)),
								   ObjectIdGetDatum(get_namespace_oid(schema, false)));

	if (!OidIsValid(function))
		elog(ERROR, "function %s.%s is missing", schema, name);
	return function;
}
