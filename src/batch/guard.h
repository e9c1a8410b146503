/*
 * guard.h
 *		Runs code that may fail on some rows, and finds those rows.
 *
 * Only data errors are caught: those that the same input would raise again.
 * All others (cancellation, privileges, resources, connections) pass through,
 * as does whatever a remote server reports.
 */
#ifndef WEIR_BATCH_GUARD_H
#define WEIR_BATCH_GUARD_H

extern bool weir_error_is_data(const ErrorData *error);

/* A constraint of this database, such as a foreign key, has refused a row. */
extern bool weir_error_is_violation(const ErrorData *error);

/*
 * Calls attempt in a subtransaction, in the current memory context.  Returns
 * NULL, or the data error that rolled it back.
 */
extern ErrorData *weir_guard_call(void (*attempt)(void *arg), void *arg);

typedef struct GuardMethods
{
	/* Evaluates some rows.  It must change nothing that a rollback would not undo. */
	void (*attempt)(void *arg, int first, int count);

	/* Optional.  Called after an attempt that succeeded, outside its subtransaction. */
	void (*accept)(void *arg, int first, int count);

	/* Optional.  Called after an attempt that failed. */
	void (*discard)(void *arg);

	/* A row that fails by itself.  May raise the error again. */
	void (*reject)(void *arg, int row, ErrorData *error);

	/* Optional.  Further errors that are a row's fault here. */
	bool (*is_also_data)(const ErrorData *error);
} GuardMethods;

/* Accepts or rejects each of nrows rows, in order, trying fewer at a time after a failure. */
extern void weir_guard_rows(const GuardMethods *methods, void *arg, int nrows);

#endif
