/*
 * matcher.c
 *		Runs a pattern over events, in a frame whose head moves.
 *
 * Each symbol of the pattern carries a mark while some run of events that ends
 * at the newest could be a match up to that symbol.  Two walks over the terms
 * move all marks on by an event.  Where marks meet, the earlier start wins, and
 * while the head stands still that is the whole algorithm.
 *
 * Once the head passes the start in some mark, the later starts that lost to it
 * are needed after all.  Going back to the head for them each time would be
 * quadratic, so it is done once for a whole frame: the next event becomes the
 * pivot, and a walk back to the head notes for each event the symbols that a
 * match starting there would have marked at the pivot.  From then on a mark
 * also holds the set of symbols at the pivot that it descends from.  The
 * earliest start of a match is then the first event in the frame whose note has
 * one of them, and a cursor for each symbol finds it without going back.  A new
 * pivot is not needed before the head has passed the old, so no event is walked
 * back over twice.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "functions/matcher.h"

#define WORD_BITS 64

/*
 * A mark is an array of words.  The first is the complement of the earliest
 * start at or after the pivot, so that 0 is none and the greater wins.  The
 * others are the set of symbols at the pivot.
 */
#define NO_START PG_INT64_MAX

struct MatchState
{
	int64 count; /* events so far */
	int64 noted; /* the events from this one up to the pivot have notes */
	int64 pivot;

	/* A cursor for each symbol, then a mark for each. */
	uint64 words[FLEXIBLE_ARRAY_MEMBER];
};

struct Matcher
{
	Term *terms;
	int nterms;
	int nsymbols;
	int nconditions;
	int mark_words;
	bool disjoint;

	/* Work space: the marks that leave and enter each term, and spare marks for each symbol. */
	uint64 *leaving;
	uint64 *entering;
	uint64 *spare;
};

/* How marks are to be moved. */
typedef struct MarkWalk
{
	bool backward;
	int nwords; /* of each mark; the rest are left alone */
} MarkWalk;

Matcher *
weir_matcher_create(const char *text, int len)
{
	Pattern *pattern = palloc(sizeof(Pattern));
	Matcher *matcher = palloc0(sizeof(Matcher));
	PatternError error;
	Size mark_size;

	if (!weir_pattern_parse(text, len, pattern, &error))
	{
		if (error.too_large)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("pattern of weir.match() is too large"),
					errdetail("%s.", error.message));
		ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
				errmsg("invalid pattern \"%.*s\" for weir.match()", len, text),
				errdetail("%s at character %d.", error.message, error.offset + 1));
	}

	matcher->disjoint = pattern->disjoint;
	matcher->nterms = pattern->nterms;
	matcher->nsymbols = pattern->nsymbols;
	matcher->nconditions = pattern->nconditions;
	matcher->terms = palloc(pattern->nterms * sizeof(Term));
	memcpy(matcher->terms, pattern->terms, pattern->nterms * sizeof(Term));
	pfree(pattern);

	matcher->mark_words = 1 + (matcher->nsymbols + WORD_BITS - 1) / WORD_BITS;
	mark_size = matcher->mark_words * sizeof(uint64);
	matcher->leaving = palloc(matcher->nterms * mark_size);
	matcher->entering = palloc(matcher->nterms * mark_size);
	matcher->spare = palloc(matcher->nsymbols * mark_size);
	return matcher;
}

void
weir_matcher_check_conditions(const Matcher *matcher, int nconditions)
{
	if (nconditions < matcher->nconditions)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("letter \"%c\" in the pattern of weir.match() has no condition",
					   'a' + matcher->nconditions - 1),
				errhint("The letters a, b, c, ... stand for the arguments after the pattern."));
	if (nconditions > WEIR_PATTERN_LETTERS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_ARGUMENTS),
				errmsg("weir.match() takes at most %d conditions", WEIR_PATTERN_LETTERS));
}

static Size
marks_size(const Matcher *matcher)
{
	return (Size) matcher->nsymbols * matcher->mark_words * sizeof(uint64);
}

Size
weir_matcher_state_size(const Matcher *matcher)
{
	return offsetof(MatchState, words) + matcher->nsymbols * sizeof(uint64) + marks_size(matcher);
}

Size
weir_matcher_note_size(const Matcher *matcher)
{
	return (matcher->mark_words - 1) * sizeof(uint64);
}

static inline uint64 *
mark_at(const Matcher *matcher, uint64 *marks, int index)
{
	return marks + index * matcher->mark_words;
}

static inline uint64 *
marks_of(const Matcher *matcher, MatchState *state)
{
	return state->words + matcher->nsymbols;
}

static inline int64
start_of(const uint64 *mark)
{
	return mark[0] == 0 ? NO_START : (int64) ~mark[0];
}

static inline bool
has_symbol(const uint64 *set, int symbol)
{
	return (set[symbol / WORD_BITS] >> (symbol % WORD_BITS)) & 1;
}

/* Copies the mark if it passes, and otherwise leaves none. */
static inline void
set_mark(uint64 *to, const uint64 *from, bool passes, MarkWalk walk)
{
	for (int i = 0; i < walk.nwords; i++)
		to[i] = passes ? from[i] : 0;
}

static inline void
merge_mark(uint64 *to, const uint64 *from, MarkWalk walk)
{
	to[0] = Max(to[0], from[0]);
	for (int i = 1; i < walk.nwords; i++)
		to[i] |= from[i];
}

/* Works out the mark that can leave each term, and returns that of the whole pattern. */
static const uint64 *
gather_marks(Matcher *matcher, uint64 *marks, MarkWalk walk)
{
	int symbol = 0;

	for (int i = 0; i < matcher->nterms; i++)
	{
		const Term *term = &matcher->terms[i];
		uint64 *leaving = mark_at(matcher, matcher->leaving, i);
		int earlier = term->parts[walk.backward];
		int later = term->parts[!walk.backward];

		if (term->kind == TERM_SYMBOL)
		{
			set_mark(leaving, mark_at(matcher, marks, symbol++), true, walk);
			continue;
		}
		set_mark(leaving, mark_at(matcher, matcher->leaving, later), true, walk);
		if (term->kind == TERM_CHOICE || matcher->terms[later].optional)
			merge_mark(leaving, mark_at(matcher, matcher->leaving, earlier), walk);
	}
	return mark_at(matcher, matcher->leaving, matcher->nterms - 1);
}

/* After gather_marks(), moves the marks over an event, where a match may also start. */
static void
spread_marks(Matcher *matcher, uint64 *marks, MarkWalk walk, uint32 event, int64 start)
{
	uint64 *whole = mark_at(matcher, matcher->entering, matcher->nterms - 1);
	int symbol = matcher->nsymbols;

	set_mark(whole, whole, false, walk);
	if (start != NO_START)
		whole[0] = ~(uint64) start;

	for (int i = matcher->nterms - 1; i >= 0; i--)
	{
		const Term *term = &matcher->terms[i];
		uint64 *entering = mark_at(matcher, matcher->entering, i);
		int earlier = term->parts[walk.backward];
		uint64 *into_later;

		if (term->repeats)
			merge_mark(entering, mark_at(matcher, matcher->leaving, i), walk);
		if (term->kind == TERM_SYMBOL)
		{
			set_mark(mark_at(matcher, marks, --symbol), entering, (event & term->bit) != 0, walk);
			continue;
		}

		into_later = mark_at(matcher, matcher->entering, term->parts[!walk.backward]);
		set_mark(mark_at(matcher, matcher->entering, earlier), entering, true, walk);
		set_mark(into_later, entering,
				 term->kind == TERM_CHOICE || matcher->terms[earlier].optional, walk);
		if (term->kind == TERM_SEQUENCE)
			merge_mark(into_later, mark_at(matcher, matcher->leaving, earlier), walk);
	}
}

/* Marks each symbol that the event fits as descending from itself. */
static void
seed_marks(const Matcher *matcher, uint64 *marks, uint32 event)
{
	int symbol = 0;

	memset(marks, 0, marks_size(matcher));
	for (int i = 0; i < matcher->nterms; i++)
	{
		if (matcher->terms[i].kind != TERM_SYMBOL)
			continue;
		if (event & matcher->terms[i].bit)
			mark_at(matcher, marks, symbol)[1 + symbol / WORD_BITS] = (uint64) 1
																	  << (symbol % WORD_BITS);
		symbol++;
	}
}

static void
set_pivot(Matcher *matcher, MatchState *state, const MatchTape *tape, int64 head)
{
	MarkWalk walk = {.backward = true, .nwords = matcher->mark_words};

	state->noted = head;
	state->pivot = state->count;
	for (int symbol = 0; symbol < matcher->nsymbols; symbol++)
		state->words[symbol] = head;
	seed_marks(matcher, marks_of(matcher, state), tape->event(tape->arg, state->pivot - 1));
	memcpy(matcher->spare, marks_of(matcher, state), marks_size(matcher));

	for (int64 index = state->pivot - 1; index >= head; index--)
	{
		const uint64 *starting = gather_marks(matcher, matcher->spare, walk);

		CHECK_FOR_INTERRUPTS();
		memcpy(tape->write_note(tape->arg, index), starting + 1, weir_matcher_note_size(matcher));
		if (index > head)
			spread_marks(matcher, matcher->spare, walk, tape->event(tape->arg, index - 1),
						 NO_START);
	}
}

static void
drop_notes(MatchState *state, const MatchTape *tape, int64 head)
{
	for (; state->noted < Min(head, state->pivot); state->noted++)
		if (tape->drop_note != NULL)
			tape->drop_note(tape->arg, state->noted);
}

static void
move_head(Matcher *matcher, MatchState *state, const MatchTape *tape, int64 head)
{
	uint64 *marks = marks_of(matcher, state);

	drop_notes(state, tape, head);
	if (head <= state->pivot)
		return;
	if (head >= state->count)
	{
		memset(marks, 0, marks_size(matcher));
		return;
	}
	for (int symbol = 0; symbol < matcher->nsymbols; symbol++)
		if (start_of(mark_at(matcher, marks, symbol)) < head)
		{
			set_pivot(matcher, state, tape, head);
			return;
		}
}

/* The first noted event from which one of the symbols is reached at the pivot. */
static int64
earliest_noted(const Matcher *matcher, MatchState *state, const MatchTape *tape,
			   const uint64 *symbols)
{
	int64 earliest = state->pivot;

	for (int symbol = 0; symbol < matcher->nsymbols; symbol++)
	{
		int64 cursor = Max((int64) state->words[symbol], state->noted);

		if (!has_symbol(symbols, symbol))
			continue;
		for (; cursor < earliest && !has_symbol(tape->read_note(tape->arg, cursor), symbol);
			 cursor++)
			CHECK_FOR_INTERRUPTS();
		state->words[symbol] = cursor;
		earliest = Min(earliest, cursor);
	}
	return earliest < state->pivot ? earliest : NO_START;
}

int64
weir_matcher_feed(Matcher *matcher, MatchState *state, const MatchTape *tape, uint32 event,
				  int64 head)
{
	uint64 *marks = marks_of(matcher, state);
	MarkWalk walk = {.nwords = 1};
	const uint64 *ending;
	int64 start;

	if (matcher->nterms == 0)
		return 0;

	move_head(matcher, state, tape, head);
	if (state->noted < state->pivot)
		walk.nwords = matcher->mark_words;
	gather_marks(matcher, marks, walk);
	spread_marks(matcher, marks, walk, event, head <= state->count ? state->count : NO_START);
	state->count++;

	ending = gather_marks(matcher, marks, walk);
	start =
		state->noted < state->pivot ? earliest_noted(matcher, state, tape, ending + 1) : NO_START;
	start = Min(start, start_of(ending));
	return start == NO_START ? 0 : state->count - start;
}

/*
 * All marks then have later starts.  Only a mark that the head has passed calls for
 * a new pivot, so no walk back to the head can bring the used events in again.
 */
void
weir_matcher_report(const Matcher *matcher, MatchState *state, const MatchTape *tape)
{
	if (!matcher->disjoint)
		return;
	drop_notes(state, tape, state->pivot);
	memset(marks_of(matcher, state), 0, marks_size(matcher));
}

int64
weir_matcher_earliest_start(const Matcher *matcher, MatchState *state)
{
	int64 earliest = state->count;

	Assert(state->pivot == 0);
	for (int symbol = 0; symbol < matcher->nsymbols; symbol++)
		earliest = Min(earliest, start_of(mark_at(matcher, marks_of(matcher, state), symbol)));
	return earliest;
}

bool
weir_matcher_matches_alone(Matcher *matcher, uint32 event)
{
	MarkWalk walk = {.nwords = 1};

	if (matcher->nterms == 0)
		return false;
	memset(matcher->spare, 0, marks_size(matcher));
	gather_marks(matcher, matcher->spare, walk);
	spread_marks(matcher, matcher->spare, walk, event, 0);
	return start_of(gather_marks(matcher, matcher->spare, walk)) != NO_START;
}

void
weir_matcher_finish(MatchState *state, const MatchTape *tape)
{
	drop_notes(state, tape, state->pivot);
}
