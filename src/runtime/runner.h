/*
 * runner.h
 *		What a worker keeps of a view from step to step.
 */
#ifndef WEIR_RUNTIME_RUNNER_H
#define WEIR_RUNTIME_RUNNER_H

#include "output/output.h"
#include "runtime/board.h"

typedef struct Runner
{
	int64 id;
	MemoryContext context; /* holds all the rest */
	bool stale;
	List *watched; /* OIDs of the relations whose change makes it stale */

	char *activity; /* see weir_runner_describe() */
	ViewDefinition *definition;
	List *settings; /* those that are not the worker's, which forgets all runners at a reload */
	ViewPlan *plan;
	uint64 identity; /* of the plan, if the view has several workers */
	List *feeds;	 /* LogInfos, for the views that read this one */
	char *locale;	 /* see weir_locale_describe() */
	Manifest *manifest;
	Store *store;
	Pipeline *pipeline;
	Output *output;
	bool vectorize;
} Runner;

/*
 * Locks all that the view uses, but for its own table, and returns a runner that
 * is up to date.  Returns NULL and an obstacle rather than wait.  After an error
 * here or in the step, call weir_runner_forget().
 */
extern Runner *weir_runner_get(const ViewProgress *progress, Obstacle *obstacle);
extern void weir_runner_forget(int64 id);

/* The same, but NULL rather than make one. */
extern Runner *weir_runner_find(int64 id);

/* "continuous view s.v", in the current context.  The view need not have a runner. */
extern char *weir_runner_describe(int64 id, Oid relid);

/* Around all work on its state: as weir_view_enter(), and with the view's aliases. */
extern void weir_runner_enter(const Runner *runner, ViewIdentity *saved);
extern void weir_runner_leave(const ViewIdentity *saved);

/* Forgets the views that have left the board or halted; with NULL, all. */
extern void weir_runners_prune(SharedDatabase *db);

#endif
