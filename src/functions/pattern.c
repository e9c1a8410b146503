/*
 * pattern.c
 *		Parses the patterns of weir.match().
 *
 *		pattern    = [ "(?d)" ] choice
 *		choice     = sequence { "|" sequence }
 *		sequence   = { atom [ quantifier ] }
 *		atom       = letter | "." | "(" choice ")"
 *		quantifier = "?" | "*" | "+" | "{" m "}" | "{" [m] "," [n] "}"
 *
 * Each rule appends its terms with the whole last, so the terms of a part are a
 * range that a repetition can copy.  A part that matches only the empty run has
 * no terms, and so there are always fewer than two terms for each symbol.
 */
#include "postgres.h"

#include "functions/pattern.h"

#define NO_TERM (-1)
#define NO_MAXIMUM (-1)
#define END_OF_TEXT (-1)

typedef struct Parser
{
	const char *text;
	int len;
	int offset;
	int depth;
	Pattern *pattern;
	PatternError *error; /* once it has a message, the text seems to end */
} Parser;

static int parse_choice(Parser *parser);

static int
fail(Parser *parser, const char *message, bool too_large)
{
	if (parser->error->message == NULL)
		*parser->error = (PatternError){message, parser->offset, too_large};
	return NO_TERM;
}

/* The next character that is not white space. */
static int
peek(Parser *parser)
{
	for (; parser->error->message == NULL && parser->offset < parser->len; parser->offset++)
	{
		unsigned char c = parser->text[parser->offset];

		if (c != ' ' && (c < '\t' || c > '\r'))
			return c;
	}
	return END_OF_TEXT;
}

static bool
skip(Parser *parser, int expected)
{
	if (peek(parser) != expected)
		return false;
	parser->offset++;
	return true;
}

static bool
reserve_symbols(Parser *parser, int count)
{
	if (parser->pattern->nsymbols + count > WEIR_PATTERN_SYMBOLS)
	{
		fail(parser,
			 "With its repetitions written out it has over " CppAsString2(
				 WEIR_PATTERN_SYMBOLS) " letters and dots",
			 true);
		return false;
	}
	parser->pattern->nsymbols += count;
	return true;
}

static int
add_term(Pattern *pattern, Term term)
{
	pattern->terms[pattern->nterms] = term;
	return pattern->nterms++;
}

static int
join_terms(Pattern *pattern, TermKind kind, int left, int right)
{
	Term *terms = pattern->terms;
	Term term = {.kind = kind, .parts = {left, right}};

	if (left == NO_TERM || right == NO_TERM)
	{
		int only = Max(left, right);

		if (only != NO_TERM && kind == TERM_CHOICE)
			terms[only].optional = true;
		return only;
	}
	term.optional = kind == TERM_CHOICE ? terms[left].optional || terms[right].optional
										: terms[left].optional && terms[right].optional;
	return add_term(pattern, term);
}

static int
parse_atom(Parser *parser)
{
	Term symbol = {.kind = TERM_SYMBOL, .bit = WEIR_ANY_EVENT};
	int c = peek(parser);

	if (skip(parser, '('))
	{
		int inner;

		if (++parser->depth > WEIR_PATTERN_DEPTH)
			return fail(parser,
						"Parentheses are nested over " CppAsString2(WEIR_PATTERN_DEPTH) " deep",
						true);
		inner = parse_choice(parser);
		parser->depth--;
		return skip(parser, ')') ? inner : fail(parser, "A closing parenthesis is missing", false);
	}

	if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'))
	{
		int letter = c - (c >= 'a' ? 'a' : 'A');

		symbol.bit = (uint32) 1 << letter;
		parser->pattern->nconditions = Max(parser->pattern->nconditions, letter + 1);
	}
	else if (c != '.')
		return fail(parser, "A letter, a dot or an opening parenthesis is expected", false);

	if (!reserve_symbols(parser, 1))
		return NO_TERM;
	parser->offset++;
	return add_term(parser->pattern, symbol);
}

/* A count past the limit is read as one just past it. */
static int
parse_count(Parser *parser, int if_absent)
{
	int count = 0;

	if (peek(parser) < '0' || peek(parser) > '9')
		return if_absent;
	for (; parser->offset < parser->len; parser->offset++)
	{
		char c = parser->text[parser->offset];

		if (c < '0' || c > '9')
			break;
		count = Min(count * 10 + (c - '0'), WEIR_PATTERN_SYMBOLS + 1);
	}
	return count;
}

static void
parse_quantifier(Parser *parser, int *minimum, int *maximum)
{
	*minimum = *maximum = 1;
	if (skip(parser, '?'))
		*minimum = 0;
	else if (skip(parser, '+'))
		*maximum = NO_MAXIMUM;
	else if (skip(parser, '*'))
	{
		*minimum = 0;
		*maximum = NO_MAXIMUM;
	}
	else if (skip(parser, '{'))
	{
		if (peek(parser) == '}')
			fail(parser, "A count is expected", false);
		*minimum = parse_count(parser, 0);
		*maximum = skip(parser, ',') ? parse_count(parser, NO_MAXIMUM) : *minimum;
		if (*maximum != NO_MAXIMUM && *maximum < *minimum)
			fail(parser, "The greatest count is below the least", false);
		if (!skip(parser, '}'))
			fail(parser, "A closing brace is expected", false);
	}
}

static int
copy_terms(Pattern *pattern, int first, int last)
{
	int shift = pattern->nterms - first;

	for (int i = first; i <= last; i++)
	{
		Term term = pattern->terms[i];

		term.parts[0] += shift;
		term.parts[1] += shift;
		add_term(pattern, term);
	}
	return last + shift;
}

/* Writes a{2,4} out as aaa?a?, and a{2,} as aa+. */
static int
parse_repetition(Parser *parser)
{
	Pattern *pattern = parser->pattern;
	int first = pattern->nterms;
	int symbols_before = pattern->nsymbols;
	int atom = parse_atom(parser);
	int minimum;
	int maximum;
	int copies;
	int whole = NO_TERM;
	Term plain;

	parse_quantifier(parser, &minimum, &maximum);
	copies = maximum == NO_MAXIMUM ? Max(minimum, 1) : maximum;
	if (atom == NO_TERM || parser->error->message != NULL ||
		!reserve_symbols(parser, (copies - 1) * (pattern->nsymbols - symbols_before)))
		return NO_TERM;
	if (copies == 0)
		pattern->nterms = first;

	plain = pattern->terms[atom];
	for (int i = 0; i < copies; i++)
	{
		int copy = i == 0 ? atom : copy_terms(pattern, first, atom);

		pattern->terms[copy].optional = plain.optional || i >= minimum;
		pattern->terms[copy].repeats = plain.repeats || (maximum == NO_MAXIMUM && i == copies - 1);
		whole = join_terms(pattern, TERM_SEQUENCE, whole, copy);
	}
	return whole;
}

static int
parse_sequence(Parser *parser)
{
	int whole = NO_TERM;

	while (peek(parser) != END_OF_TEXT && peek(parser) != '|' && peek(parser) != ')')
		whole = join_terms(parser->pattern, TERM_SEQUENCE, whole, parse_repetition(parser));
	return whole;
}

static int
parse_choice(Parser *parser)
{
	int whole = parse_sequence(parser);

	while (skip(parser, '|'))
		whole = join_terms(parser->pattern, TERM_CHOICE, whole, parse_sequence(parser));
	return whole;
}

static bool
parse_disjoint(Parser *parser)
{
	int start = parser->offset;

	if (!skip(parser, '(') || !skip(parser, '?'))
	{
		parser->offset = start;
		return false;
	}
	if (!(skip(parser, 'd') || skip(parser, 'D')) || !skip(parser, ')'))
		fail(parser, "The only flag is (?d)", false);
	return true;
}

bool
weir_pattern_parse(const char *text, int len, Pattern *pattern, PatternError *error)
{
	Parser parser = {.text = text, .len = len, .pattern = pattern, .error = error};

	error->message = NULL;
	pattern->nconditions = pattern->nsymbols = pattern->nterms = 0;

	if (len > WEIR_PATTERN_BYTES)
		fail(&parser, "It is longer than " CppAsString2(WEIR_PATTERN_BYTES) " bytes", true);
	pattern->disjoint = parse_disjoint(&parser);
	if (peek(&parser) == END_OF_TEXT)
		fail(&parser, "A letter, a dot or an opening parenthesis is expected", false);
	parse_choice(&parser);
	if (peek(&parser) != END_OF_TEXT)
		fail(&parser, "A closing parenthesis has no opening one", false);
	return error->message == NULL;
}
