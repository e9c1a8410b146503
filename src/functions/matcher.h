/*
 * matcher.h
 *		Finds the longest match that ends at each event and starts within a frame.
 *
 * Events are numbered from 0 and fed in order.  The work for one, on average,
 * depends only on the size of the pattern.  All that is known of a series of
 * events is in a state of plain bytes and on the caller's tape, so one matcher
 * serves any number of series, and a series can go on in another process.
 */
#ifndef WEIR_FUNCTIONS_MATCHER_H
#define WEIR_FUNCTIONS_MATCHER_H

#include "functions/pattern.h"

typedef struct Matcher Matcher;
typedef struct MatchState MatchState;

/* The events from the frame's head on, and a note for some.  Unused while the head is 0. */
typedef struct MatchTape
{
	uint32 (*event)(void *arg, int64 index);

	/* Room for an event's note, and the note again.  Each is valid until the next call. */
	uint64 *(*write_note)(void *arg, int64 index);
	const uint64 *(*read_note)(void *arg, int64 index);

	/* Optional.  Called once for each note, when it is no longer needed. */
	void (*drop_note)(void *arg, int64 index);
	void *arg;
} MatchTape;

/* Made in the current context.  Raises an error for a bad pattern. */
extern Matcher *weir_matcher_create(const char *text, int len);

/* Raises an error if the pattern has a letter past that many conditions. */
extern void weir_matcher_check_conditions(const Matcher *matcher, int nconditions);

/* A state is 8-byte aligned, and all zeros before the first event. */
extern Size weir_matcher_state_size(const Matcher *matcher);
extern Size weir_matcher_note_size(const Matcher *matcher);

/*
 * Takes the next event, which must be on the tape.  Returns the length of the
 * longest match that ends there and starts at head or later, or 0.  head never
 * goes back, and may be past the event.
 */
extern int64 weir_matcher_feed(Matcher *matcher, MatchState *state, const MatchTape *tape,
							   uint32 event, int64 head);

/*
 * Call when a match at the newest event is shown to the user.  If the pattern is
 * for disjoint matches, the next then starts after that event.
 */
extern void weir_matcher_report(const Matcher *matcher, MatchState *state, const MatchTape *tape);

/* While the head is 0: the first event that a match still to come can start at. */
extern int64 weir_matcher_earliest_start(const Matcher *matcher, MatchState *state);

/* Whether the event is a match by itself. */
extern bool weir_matcher_matches_alone(Matcher *matcher, uint32 event);

/* Drops the notes that are left at the end of a series. */
extern void weir_matcher_finish(MatchState *state, const MatchTape *tape);

#endif
