/*
 * review.h
 *		Whether a view's state can still be trusted where it now finds itself.
 */
#ifndef WEIR_RUNTIME_REVIEW_H
#define WEIR_RUNTIME_REVIEW_H

#include "runtime/board.h"
#include "runtime/runner.h"

typedef enum Verdict
{
	VERDICT_UNCHANGED,
	VERDICT_SOUND,	 /* go on, and save the progress row */
	VERDICT_RENEWED, /* the view has another progress row now, and will be computed again */
	VERDICT_STOP	 /* stop it, and save the progress row */
} Verdict;

/*
 * Call at the start of a step, with an active snapshot.  It may use and commit the
 * store.  With VERDICT_STOP, *message says why and what to do.
 */
extern Verdict weir_review(const Runner *runner, SharedView *view, ViewProgress *progress,
						   char **message);

#endif
