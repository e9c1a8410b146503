/*
 * names.c
 *		Enum values and references to database objects, stored by name.
 *
 * An object's name is written with its schema, whatever the search path.  The
 * log keeps the OID as well, and uses it for as long as it is read in the
 * database that wrote it: events then follow a rename and outlive a drop, as
 * rows of a table do.  State cannot, since its bytes are compared, and has an
 * alias in place of the name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "batch/aliases.h"
#include "batch/value.h"
#include "catalog/table.h"

typedef struct ObjectReference
{
	Oid type;
	PGFunction to_name;
	PGFunction find; /* from text, to an OID or NULL */
} ObjectReference;

static Datum
find_configuration(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(get_ts_config_oid(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)), true));
}

static Datum
find_dictionary(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(get_ts_dict_oid(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)), true));
}

/* Functions and operators are always named with their arguments, since names are overloaded. */
static const ObjectReference references[] = {
	{REGCLASSOID, regclassout, to_regclass},
	{REGCOLLATIONOID, regcollationout, to_regcollation},
	{REGCONFIGOID, regconfigout, find_configuration},
	{REGDICTIONARYOID, regdictionaryout, find_dictionary},
	{REGNAMESPACEOID, regnamespaceout, to_regnamespace},
	{REGOPERATOROID, regoperatorout, to_regoperator},
	{REGOPEROID, regoperatorout, to_regoperator},
	{REGPROCEDUREOID, regprocedureout, to_regprocedure},
	{REGPROCOID, regprocedureout, to_regprocedure},
	{REGROLEOID, regroleout, to_regrole},
	{REGTYPEOID, regtypeout, to_regtype},
};

static const ObjectReference *
reference_of(Oid type)
{
	for (int i = 0; i < lengthof(references); i++)
		if (references[i].type == type)
			return &references[i];
	return NULL;
}

bool
weir_names_is_object_type(Oid type)
{
	return reference_of(type) != NULL;
}

/* Calls a function of one argument under fixed settings.  NULL comes back as zero. */
static Datum
call_with_fixed_names(PGFunction function, Datum argument)
{
	LOCAL_FCINFO(call, 1);
	int level = NewGUCNestLevel();
	Datum result;

	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	set_config_option("quote_all_identifiers", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){argument, false};
	result = function(call);
	AtEOXact_GUC(true, level);
	return call->isnull ? 0 : result;
}

char *
weir_names_of(Oid type, Oid object)
{
	char *name = DatumGetCString(
		call_with_fixed_names(reference_of(type)->to_name, ObjectIdGetDatum(object)));

	return OidIsValid(object) && !isdigit((unsigned char) name[0]) ? name : NULL;
}

Oid
weir_names_find(Oid type, const char *name)
{
	return DatumGetObjectId(
		call_with_fixed_names(reference_of(type)->find, CStringGetTextDatum(name)));
}

uint64
weir_names_database_stamp(void)
{
	uint64 stamp = weir_hash_mix(GetSystemIdentifier(), MyDatabaseId);

	return weir_hash_mix(stamp, get_namespace_oid(WEIR_INTERNAL_SCHEMA, true)) | 1;
}

/* A name, empty if the OID names nothing; a stamp or zero; and the OID if either needs it. */
static void
pack_object(const ValueType *type, Oid object, ValueUse use, StringInfo out)
{
	const char *name = use == VALUE_FOR_LOG ? weir_names_of(type->type, object)
											: weir_alias_of(type->type, object);

	weir_bytes_put_string(out, name ? name : "");
	weir_bytes_put_number(out, use == VALUE_FOR_LOG ? weir_names_database_stamp() : 0);
	if (use == VALUE_FOR_LOG || name == NULL)
		weir_bytes_put_number(out, object);
}

static Oid
unpack_object(const ValueType *type, ByteReader *in)
{
	char *name = weir_bytes_get_string(in);
	uint64 stamp = weir_bytes_get_number(in, PG_UINT64_MAX);
	Oid stored = stamp != 0 || name[0] == '\0' ? weir_bytes_get_number(in, OID_MAX) : InvalidOid;
	Oid found;

	if (name[0] == '\0' || (stamp != 0 && stamp == weir_names_database_stamp()))
		return stored;
	found = stamp != 0 ? weir_names_find(type->type, name) : weir_alias_find(type->type, name);
	if (!OidIsValid(found) && stamp == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("stored %s value %s names nothing", format_type_be(type->type), name),
				errdetail("A continuous view saw the object, and cannot find it any more."),
				errhint("Make an object of that name, or call weir.rebuild() on the view."));
	return OidIsValid(found) ? found : stored;
}

static void
pack_label(const ValueType *type, Datum value, StringInfo out)
{
	HeapTuple tuple = SearchSysCache1(ENUMOID, value);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for value %u of enum %u", DatumGetObjectId(value),
			 type->type);
	weir_bytes_put_string(out, NameStr(((Form_pg_enum) GETSTRUCT(tuple))->enumlabel));
	ReleaseSysCache(tuple);
}

static Datum
unpack_label(const ValueType *type, ByteReader *in)
{
	char *label = weir_bytes_get_string(in);
	Oid value;

	if (strlen(label) >= NAMEDATALEN)
		weir_bytes_damaged("An enum label is too long.");
	value = GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type->type),
							CStringGetDatum(label));
	if (!OidIsValid(value))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored label \"%s\" is not a value of enum %s", label,
					   format_type_be(type->type)));
	pfree(label);
	return ObjectIdGetDatum(value);
}

void
weir_names_pack(const ValueType *type, Datum value, ValueUse use, StringInfo out)
{
	if (type->kind == VALUE_ENUM)
		pack_label(type, value, out);
	else
		pack_object(type, DatumGetObjectId(value), use, out);
}

Datum
weir_names_unpack(const ValueType *type, ByteReader *in)
{
	return type->kind == VALUE_ENUM ? unpack_label(type, in)
									: ObjectIdGetDatum(unpack_object(type, in));
}
