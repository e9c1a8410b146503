/*
 * review.h
 *		Whether a view's state can still be trusted where it now finds itself.
 */
#ifndef WEIR_RUNTIME_REVIEW_H
#define WEIR_RUNTIME_REVIEW_H

#include "runtime/board.h"
#include "runtime/runner.h"

typedef enum ReviewOutcome
{
	REVIEW_UNCHANGED,
	REVIEW_SOUND,	/* go on, and save the progress row */
	REVIEW_RENEWED, /* the view has another progress row now, and will be computed again */
	REVIEW_STOP		/* stop it, and save the progress row */
} ReviewOutcome;

/*
 * Call at the start of a step, with an active snapshot.  It may use and commit the
 * store.  With REVIEW_STOP, *message says why and what to do.
 */
extern ReviewOutcome weir_review(const Runner *runner, SharedView *view, ViewProgress *progress,
								 char **message);

#endif
