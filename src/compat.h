/*
 * compat.h
 *		Every difference between the supported PostgreSQL majors.
 *
 * Only this file and compat.c test the version.  Most of Weir includes this
 * one, so it includes next to nothing: whoever uses a macro includes the header
 * of the function behind it.
 */
#ifndef WEIR_COMPAT_H
#define WEIR_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "Weir supports PostgreSQL 15 to 18"
#endif

/* Earlier ones lack coerce_null_to_domain().  META.json and README.md name the same versions. */
#if PG_VERSION_NUM < 150011 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160007) ||            \
	(PG_VERSION_NUM >= 170000 && PG_VERSION_NUM < 170003)
#error "Weir needs a later minor version of PostgreSQL: at least 15.11, 16.7 or 17.3"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define weir_function_aclcheck(function, role, mode)                                               \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#define weir_range_serialize(type, lower, upper, empty)                                            \
	range_serialize(type, lower, upper, empty, NULL)
#define weir_relids_in_join_tree(tree) get_relids_in_jointree(tree, true, true)

/* What the JSON parser's callbacks return, and how; and how its errors are raised. */
#define WeirJsonAction JsonParseErrorType
#define WEIR_JSON_GO_ON return JSON_SUCCESS
#define weir_json_raise(error, lex) json_errsave_error(error, lex, NULL)

#define weir_relation_file(relation) ((relation)->rd_locator)
#else
#define weir_function_aclcheck pg_proc_aclcheck
#define weir_range_serialize range_serialize
#define weir_relids_in_join_tree(tree) get_relids_in_jointree(tree, true)
#define WeirJsonAction void
#define WEIR_JSON_GO_ON return
#define weir_json_raise json_ereport_error
#define weir_relation_file(relation) ((relation)->rd_node)
#endif

#if PG_VERSION_NUM >= 170000
#define weir_interval_is_infinite(interval) INTERVAL_NOT_FINITE(interval)
#define weir_command_sets_expression(command) ((command)->subtype == AT_SetExpression)
#define WEIR_DATABASE_LOCALE_COLUMN Anum_pg_database_datlocale
#define WEIR_COLLATION_LOCALE_COLUMN Anum_pg_collation_colllocale
#else
#define weir_interval_is_infinite(interval) false
#define weir_command_sets_expression(command) false
#define WEIR_DATABASE_LOCALE_COLUMN Anum_pg_database_daticulocale
#define WEIR_COLLATION_LOCALE_COLUMN Anum_pg_collation_colliculocale
#endif

#if PG_VERSION_NUM >= 180000
#define weir_generated_is_virtual(kind) ((kind) == ATTRIBUTE_GENERATED_VIRTUAL)

/* Must follow any change to a descriptor's attribute in place, other than to its name. */
#define weir_attribute_changed(desc, column) populate_compact_attribute(desc, column)

#define WEIR_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define WEIR_EXECUTOR_RUN_ARGUMENTS query, direction, count
#else
#define weir_generated_is_virtual(kind) false
#define weir_attribute_changed(desc, column) ((void) 0)
#define WEIR_EXECUTOR_RUN_PARAMETERS                                                               \
	QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define WEIR_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#endif

struct Bitmapset;
struct EState;
struct HeapTupleData;
struct ItemPointerData;
struct JsonLexContext;
struct List;
struct Node;
struct ParseNamespaceItem;
struct ParseState;
struct Query;
struct RelationData;
struct ResultRelInfo;
struct Slice;
struct SortGroupClause;
struct TupleTableSlot;

/* Queries */
extern void weir_check_query_privileges(const struct Query *query);
extern void weir_flatten_query(struct Query *query);
extern struct Query *weir_complete_query(struct Query *query, const struct Query *lender);
extern void weir_append_range_table(struct Query *query, struct Query *other);
extern void weir_complete_sort_clause(struct SortGroupClause *clause);
extern struct Node *weir_generation_expression(struct RelationData *relation, int attnum);

/* A lexer for JSON in the server's encoding */
extern struct JsonLexContext *weir_json_lexer(struct Slice text, bool unescapes);
extern void weir_json_lexer_free(struct JsonLexContext *lex);

/* Writing rows as the executor does */
extern void weir_check_insert_privileges(struct ParseState *parse, struct ParseNamespaceItem *item,
										 struct Bitmapset *columns);
extern void weir_init_range_table(struct EState *estate, const struct ParseState *parse);
extern bool weir_fire_before_update(struct EState *estate, struct ResultRelInfo *target,
									struct HeapTupleData *old, struct TupleTableSlot *slot);
extern bool weir_fire_before_delete(struct EState *estate, struct ResultRelInfo *target,
									struct HeapTupleData *old);
extern struct List *weir_index_new_row(struct EState *estate, struct ResultRelInfo *target,
									   struct TupleTableSlot *slot);
extern struct List *weir_update_row(struct EState *estate, struct ResultRelInfo *target,
									struct ItemPointerData *tid, struct TupleTableSlot *slot);
extern void weir_update_tuple(struct RelationData *table, struct ItemPointerData *tid,
							  struct HeapTupleData *tuple);

#endif
