/*
 * guard.c
 *		Tells errors that a row causes from all others, and finds that row.
 *
 * The two mistakes are not equally bad.  Taking an outage for bad data rejects
 * good events; taking bad data for an outage stalls a view, with its error on
 * show and nothing lost.  So an error is a data error only if it is listed here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "tsearch/ts_cache.h"

#include "batch/guard.h"
#include "batch/refusal.h"
#include "shared/attempt.h"

static bool
raised_in(const ErrorData *error, const char *const *files)
{
	for (; error->filename != NULL && *files != NULL; files++)
		if (strcmp(error->filename, *files) == 0)
			return true;
	return false;
}

/*
 * postgres_fdw and dblink raise a remote server's error under its own SQLSTATE.
 * A division by zero over there is as likely a broken remote view as a bad row.
 */
static bool
is_remote(const ErrorData *error)
{
	return error->funcname != NULL && (strncmp(error->funcname, "pgfdw_", 6) == 0 ||
									   strncmp(error->funcname, "dblink_", 7) == 0);
}

/*
 * A value in a foreign table that does not fit its column would fail every event
 * that looks there.  The error is the input function's, and only the context
 * that file_fdw or postgres_fdw adds tells it apart, if it is in English.
 */
static bool
is_in_foreign_table(const ErrorData *error)
{
	return error->context != NULL && (strncmp(error->context, "COPY ", 5) == 0 ||
									  strstr(error->context, "\" of foreign table \"") != NULL);
}

/*
 * A cast such as text::regclass.  The same errors from a statement in a function,
 * which adds a line of context, mean that an object which it needs is missing.
 */
static bool
is_bad_name(const ErrorData *error)
{
	static const char *const name_lookups[] = {"namespace.c", "regproc.c", "varlena.c", NULL};

	/* No row is to blame if the default text search configuration is gone. */
	if (error->funcname != NULL && strcmp(error->funcname, "get_ts_config_oid") == 0 &&
		IsTransactionState() && !OidIsValid(getTSCurrentConfig(false)))
		return false;
	return raised_in(error, name_lookups) && error->internalquery == NULL &&
		   (error->context == NULL || strstr(error->context, "SQL") == NULL);
}

/* PostgreSQL has no such class, so somebody's function raised it on purpose. */
static bool
is_user_defined(int code)
{
	return strchr("023457FHPX", PGUNSIXBIT(code)) == NULL ||
		   ERRCODE_TO_CATEGORY(code) == MAKE_SQLSTATE('4', '5', '0', '0', '0');
}

bool
weir_error_is_data(const ErrorData *error)
{
	/* Limits of the server as a whole, such as wraparound or a full NOTIFY queue. */
	static const char *const server_limits[] = {"async.c", "multixact.c", "varsup.c", "xact.c",
												NULL};

	/* These call a value unsupported: NaN as an integer, a unit or a character that is lacking. */
	static const char *const value_types[] = {
		"array_userfuncs.c", "arrayfuncs.c", "date.c", "mbutils.c",
		"numeric.c",		 "timestamp.c",	 NULL};
	int class = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	if (is_remote(error) || is_in_foreign_table(error))
		return false;
	switch (error->sqlerrcode)
	{
		case ERRCODE_BAD_COPY_FILE_FORMAT: /* a foreign table's file, not the row */
			return false;
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_CASE_NOT_FOUND:
		case ERRCODE_CHECK_VIOLATION:
		case ERRCODE_NOT_NULL_VIOLATION:
		case ERRCODE_S_R_E_FUNCTION_EXECUTED_NO_RETURN_STATEMENT:
		case ERRCODE_EXTERNAL_ROUTINE_EXCEPTION:
		case ERRCODE_E_R_I_E_NULL_VALUE_NOT_ALLOWED:
		case ERRCODE_STATEMENT_TOO_COMPLEX:
			return true;
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			return !raised_in(error, server_limits);
		case ERRCODE_FEATURE_NOT_SUPPORTED:
			return raised_in(error, value_types) || weir_error_is_refusal(error);
		case ERRCODE_EXTERNAL_ROUTINE_INVOCATION_EXCEPTION:
		case ERRCODE_INTERNAL_ERROR:
			return weir_error_is_refusal(error);
		case ERRCODE_AMBIGUOUS_FUNCTION:
		case ERRCODE_INVALID_NAME:
		case ERRCODE_UNDEFINED_FUNCTION:
		case ERRCODE_UNDEFINED_OBJECT:
		case ERRCODE_UNDEFINED_SCHEMA:
		case ERRCODE_UNDEFINED_TABLE:
			return is_bad_name(error);
		case ERRCODE_SYNTAX_ERROR: /* in a tsquery or a jsonpath; one in SQL has a position */
			return error->cursorpos == 0 && error->internalpos == 0;
		default:
			return class == ERRCODE_DATA_EXCEPTION || class == ERRCODE_PLPGSQL_ERROR ||
				   is_user_defined(error->sqlerrcode);
	}
}

bool
weir_error_is_violation(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
		   !is_remote(error);
}

static ErrorData *
guard(void (*attempt)(void *arg), void *arg, bool (*is_also_data)(const ErrorData *error))
{
	ErrorData *error = weir_attempt(attempt, arg);

	if (error != NULL && !weir_error_is_data(error) && !(is_also_data && is_also_data(error)))
		ReThrowError(error);
	return error;
}

ErrorData *
weir_guard_call(void (*attempt)(void *arg), void *arg)
{
	return guard(attempt, arg, NULL);
}

typedef struct RowsAttempt
{
	const GuardMethods *methods;
	void *arg;
	int first;
	int count;
} RowsAttempt;

static void
attempt_rows(void *arg)
{
	RowsAttempt *rows = arg;

	rows->methods->attempt(rows->arg, rows->first, rows->count);
}

/*
 * An attempt takes a quarter as many rows after a failure, and twice as many
 * after a success.  Failed attempts are thus paid for by the rows accepted just
 * before them, and the work is linear however many rows are bad.
 */
void
weir_guard_rows(const GuardMethods *methods, void *arg, int nrows)
{
	RowsAttempt rows = {methods, arg, 0, nrows};

	while (rows.first < nrows)
	{
		ErrorData *error;

		CHECK_FOR_INTERRUPTS();
		rows.count = Min(rows.count, nrows - rows.first);
		error = guard(attempt_rows, &rows, methods->is_also_data);
		if (error == NULL)
		{
			if (methods->accept != NULL)
				methods->accept(arg, rows.first, rows.count);
			rows.first += rows.count;
			rows.count *= 2;
			continue;
		}
		if (methods->discard != NULL)
			methods->discard(arg);
		if (rows.count == 1)
			methods->reject(arg, rows.first++, error);
		else
		{
			FreeErrorData(error);
			rows.count = Max(rows.count / 4, 1);
		}
	}
}
