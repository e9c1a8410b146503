/*
 * pattern.h
 *		The patterns of weir.match(), as trees.
 *
 * The parser allocates nothing, raises no errors and calls nothing in the
 * server, so that it can be fuzzed by itself.
 */
#ifndef WEIR_FUNCTIONS_PATTERN_H
#define WEIR_FUNCTIONS_PATTERN_H

#define WEIR_PATTERN_BYTES 1000
#define WEIR_PATTERN_DEPTH 100

/* Letters and dots, once every counted repetition is written out. */
#define WEIR_PATTERN_SYMBOLS 1000

/* An event is a set of bits: one for each letter that holds, from a, and this one for the dot. */
#define WEIR_PATTERN_LETTERS 26
#define WEIR_ANY_EVENT ((uint32) 1 << WEIR_PATTERN_LETTERS)

typedef enum TermKind
{
	TERM_SYMBOL,
	TERM_SEQUENCE,
	TERM_CHOICE
} TermKind;

typedef struct Term
{
	TermKind kind;
	bool optional; /* it also matches no events */
	bool repeats;  /* it may follow itself */
	uint32 bit;	   /* of a symbol */
	int parts[2];  /* of the others: the indexes of earlier terms */
} Term;

typedef struct Pattern
{
	bool disjoint;	 /* it begins with (?d) */
	int nconditions; /* up to its highest letter */
	int nsymbols;
	int nterms; /* the last is the whole; none if nothing but an empty run matches */
	Term terms[2 * WEIR_PATTERN_SYMBOLS];
} Pattern;

typedef struct PatternError
{
	const char *message;
	int offset;		/* in bytes */
	bool too_large; /* the fault is a limit, not the syntax */
} PatternError;

extern bool weir_pattern_parse(const char *text, int len, Pattern *pattern, PatternError *error);

#endif
