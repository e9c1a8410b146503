/*
 * task.h
 *		The three kinds of work that a pool worker does.
 *
 * Each is run outside any transaction, by the worker that has claimed it, and
 * is then ended with the cluster lock held.  The end gets the error that the
 * run raised, if any, once its transaction has been rolled back.
 */
#ifndef WEIR_RUNTIME_TASK_H
#define WEIR_RUNTIME_TASK_H

#include "runtime/board.h"

typedef struct Step Step;
typedef struct Deputy Deputy;

/* For the SharedViews that weir_board_claim() gave.  It lives in the current context. */
extern Step *weir_step_create(List *views);
extern void weir_step_run(Step *step);
extern bool weir_step_wrote(const Step *step);
extern void weir_step_end(Step *step, SharedDatabase *db, const ErrorData *error);

/* In the place of its end, for a process that exits in the middle of a step. */
extern void weir_step_abandon(List *views, SharedDatabase *db);

/* Whether that error needs no report: the step has only met a lock, or a row to stop before. */
extern bool weir_step_expects(const Step *step, const ErrorData *error);

/* Takes a seat at the view's deal, and so needs the lock.  A worker has one at a time. */
extern Deputy *weir_deputy_create(SharedView *view, WorkerSlot *slot);
extern void weir_deputy_run(Deputy *deputy, SharedDatabase *db);
extern void weir_deputy_end(Deputy *deputy, SharedDatabase *db);
extern int64 weir_deputy_view(const Deputy *deputy);

/* Whether that error needs no report: the deputy has been called off, or may not do the work. */
extern bool weir_deputy_expects(const ErrorData *error);

/* Reloads, sequences and trims, as far as each is due. */
extern void weir_upkeep_run(SharedDatabase *db);
extern void weir_upkeep_fail(SharedDatabase *db, const ErrorData *error);

/* A task's transactions.  One that is not durable may be lost in a crash, but only whole. */
extern void weir_task_begin(void);
extern void weir_task_commit(bool durable);

#endif
