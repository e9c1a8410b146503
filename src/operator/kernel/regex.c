/*
 * regex.c
 *		The kernel for ~, !~ and substring() with a plain regular expression.
 *
 * PostgreSQL sets up an automaton for every string, which takes microseconds.  A plain
 * expression is a row of ASCII characters and classes, each perhaps repeated, where a
 * character always tells whether a repetition goes on.  "id=([0-9]+);" is plain, and
 * "id=(.*);" is not, since a ";" may be the end or not.  From a given start there is
 * then one way to match, found without going back, and it is the longest.
 *
 * A string that is not ASCII, or that takes too many tries, goes to the function itself.
 * So does every expression with anything else in it, or with an error.
 */
#include "postgres.h"

#include "common/string.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "operator/kernel/kernel.h"

#define MAX_ATOMS 64
#define MAX_BOUND 255 /* in {m,n}, as in PostgreSQL */
#define UNBOUNDED PG_INT32_MAX

/* Searching may look at each character this often. */
#define TRIES_PER_CHARACTER 8

#define ASCII_CHARACTERS 128

typedef struct Atom
{
	bool takes[ASCII_CHARACTERS];
	int least;
	int most;
} Atom;

typedef struct Regex
{
	bool from_start;
	bool to_end;
	int natoms;
	int group[2]; /* the atoms in parentheses, from the first up to the second; or all */
	Atom *atoms;
} Regex;

typedef enum RegexAnswer
{
	NO_MATCH,
	MATCH,
	UNDECIDED
} RegexAnswer;

typedef struct RegexKernel
{
	Kernel kernel;
	Regex regex;
	Kernel *subject;
	Oid function;
	FunctionCallInfo fcinfo;
} RegexKernel;

static inline bool
is_in(char character, const char *set)
{
	return character != '\0' && strchr(set, character) != NULL;
}

static void
take_range(Atom *atom, int first, int last)
{
	for (int character = first; character <= last; character++)
		atom->takes[character] = true;
}

/* The parsers return where they stopped, or NULL.  This one begins after the backslash. */
static const char *
parse_escape(const char *at, Atom *atom)
{
	if (is_in(*at, "dw"))
		take_range(atom, '0', '9');
	else if (is_in(*at, "!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~"))
		take_range(atom, *at, *at);
	else
		return NULL;
	if (*at == 'w')
	{
		take_range(atom, 'a', 'z');
		take_range(atom, 'A', 'Z');
		take_range(atom, '_', '_');
	}
	return at + 1;
}

/* Begins after the bracket.  A hyphen that is no range must come first or last. */
static const char *
parse_class(const char *at, Atom *atom)
{
	bool negated = *at == '^';
	const char *first = at += negated;

	do
	{
		if (*at == '\0' || is_in(*at, "[]") || (*at == '-' && at > first && at[1] != ']'))
			return NULL;
		if (*at == '\\')
			at = parse_escape(at + 1, atom);
		else if (at[1] != '-' || at[2] == ']')
		{
			take_range(atom, *at, *at);
			at++;
		}
		else if (*at == '-' || at[2] < *at || is_in(at[2], "[\\-"))
			return NULL;
		else
		{
			take_range(atom, *at, at[2]);
			at += 3;
		}
	} while (at != NULL && *at != ']');

	for (int character = 0; negated && character < ASCII_CHARACTERS; character++)
		atom->takes[character] = !atom->takes[character];
	return at ? at + 1 : NULL;
}

static const char *
parse_bound(const char *at, int *bound)
{
	const char *first = at;

	for (*bound = 0; is_in(*at, "0123456789") && *bound <= MAX_BOUND; at++)
		*bound = *bound * 10 + (*at - '0');
	return at > first && *bound <= MAX_BOUND ? at : NULL;
}

static const char *
parse_repetition(const char *at, Atom *atom)
{
	atom->least = is_in(*at, "*?") ? 0 : 1;
	atom->most = is_in(*at, "*+") ? UNBOUNDED : 1;
	if (*at != '{')
		return at + is_in(*at, "*+?");
	if ((at = parse_bound(at + 1, &atom->least)) == NULL)
		return NULL;
	atom->most = *at == ',' ? UNBOUNDED : atom->least;
	if (*at == ',' && *++at != '}')
		at = parse_bound(at, &atom->most);
	return at != NULL && *at == '}' && atom->most >= Max(atom->least, 1) ? at + 1 : NULL;
}

static const char *
parse_atom(const char *at, Atom *atom)
{
	if (is_in(*at, "^$|*+?{}()]"))
		return NULL;
	if (*at == '[')
		at = parse_class(at + 1, atom);
	else if (*at == '\\')
		at = parse_escape(at + 1, atom);
	else
	{
		take_range(atom, *at == '.' ? 0 : *at, *at == '.' ? ASCII_CHARACTERS - 1 : *at);
		at++;
	}
	return at ? parse_repetition(at, atom) : NULL;
}

/* Whether an atom that may stop or go on takes no character that could come after it. */
static bool
is_decisive(const Regex *regex, const Atom *atom)
{
	for (const Atom *next = atom + 1;
		 atom->least < atom->most && next < regex->atoms + regex->natoms; next++)
	{
		for (int character = 0; character < ASCII_CHARACTERS; character++)
			if (atom->takes[character] && next->takes[character])
				return false;
		if (next->least > 0)
			break;
	}
	return true;
}

/* Returns whether the expression is plain. */
static bool
parse_regex(const char *at, Regex *regex)
{
	int nparentheses = 0;

	if (!pg_is_ascii(at))
		return false;
	regex->atoms = palloc0(Min(strlen(at), MAX_ATOMS) * sizeof(Atom));
	regex->from_start = *at == '^';
	for (at += regex->from_start; *at != '\0' && strcmp(at, "$") != 0;)
	{
		if (nparentheses < 2 && *at == "()"[nparentheses])
		{
			regex->group[nparentheses++] = regex->natoms;
			at++;
		}
		else if (regex->natoms == MAX_ATOMS ||
				 (at = parse_atom(at, &regex->atoms[regex->natoms++])) == NULL)
			return false;
	}
	regex->to_end = *at == '$';
	if (nparentheses == 0)
		regex->group[1] = regex->natoms;
	for (int i = 0; i < regex->natoms; i++)
		if (!is_decisive(regex, &regex->atoms[i]))
			return false;
	return nparentheses != 1 && regex->group[0] < regex->group[1];
}

/* Returns whether it matches from there, and leaves *at where it stopped. */
static inline bool
match_from(const Regex *regex, const uint8 **at, const uint8 *end, const uint8 **group)
{
	for (int i = 0; i < regex->natoms; i++)
	{
		const Atom *atom = &regex->atoms[i];
		int count = 0;

		if (i == regex->group[0])
			group[0] = *at;
		while (count < atom->most && *at < end && atom->takes[**at])
		{
			count++;
			++*at;
		}
		if (count < atom->least)
			return false;
		if (i + 1 == regex->group[1])
			group[1] = *at;
	}
	return !regex->to_end || *at == end;
}

static RegexAnswer
search(const Regex *regex, Datum subject, const uint8 **group)
{
	const uint8 *start = (const uint8 *) VARDATA_ANY(DatumGetPointer(subject));
	const uint8 *end = start + VARSIZE_ANY_EXHDR(DatumGetPointer(subject));
	int64 tries = TRIES_PER_CHARACTER * (end - start);
	const Atom *first = regex->atoms;
	uint8 bits = 0;

	for (const uint8 *at = start; at < end; at++)
		bits |= *at;
	if (bits >= ASCII_CHARACTERS)
		return UNDECIDED;
	for (;; start++)
	{
		const uint8 *at;

		while (!regex->from_start && first->least > 0 && start < end && !first->takes[*start])
			start++;
		at = start;
		if (match_from(regex, &at, end, group))
			return MATCH;
		if (regex->from_start || start == end)
			return NO_MATCH;
		if ((tries -= at - start) < 0)
			return UNDECIDED;
	}
}

static Datum
evaluate_row(RegexKernel *self, Datum subject, bool *isnull)
{
	const uint8 *group[2] = {0};
	RegexAnswer verdict = search(&self->regex, subject, group);

	if (verdict == UNDECIDED)
	{
		Datum result;

		CHECK_FOR_INTERRUPTS();
		self->fcinfo->args[0].value = subject;
		self->fcinfo->isnull = false;
		result = FunctionCallInvoke(self->fcinfo);
		*isnull = self->fcinfo->isnull;
		return *isnull ? 0 : result;
	}
	if (self->function != F_SUBSTRING_TEXT_TEXT)
		return BoolGetDatum((verdict == MATCH) == (self->function == F_TEXTREGEXEQ));
	*isnull = verdict == NO_MATCH;
	return *isnull ? 0
				   : PointerGetDatum(cstring_to_text_with_len((const char *) group[0],
															  (int) (group[1] - group[0])));
}

static Column
run_regex(Kernel *kernel, const Batch *batch)
{
	RegexKernel *self = (RegexKernel *) kernel;
	Column subject = weir_kernel_run(self->subject, batch);
	Datum *values = palloc(batch->nrows * sizeof(Datum));
	bool *isnull = palloc(batch->nrows * sizeof(bool));

	for (int i = 0; i < batch->nrows; i++)
	{
		isnull[i] = weir_column_isnull(&subject, i);
		values[i] = isnull[i] ? 0 : evaluate_row(self, subject.values[i], &isnull[i]);
	}
	return (Column){.values = values, .isnull = memchr(isnull, true, batch->nrows) ? isnull : NULL};
}

Kernel *
weir_kernel_regex(Compiler *compiler, Expr *expr)
{
	Oid collation = exprInputCollation((Node *) expr);
	RegexKernel *self;
	FmgrInfo *info;
	Const *pattern;
	Regex regex = {0};
	Oid function;
	List *args;

	if (!IsA(expr, FuncExpr) && !IsA(expr, OpExpr))
		return NULL;
	function =
		IsA(expr, OpExpr) ? get_opcode(((OpExpr *) expr)->opno) : ((FuncExpr *) expr)->funcid;
	args = IsA(expr, OpExpr) ? ((OpExpr *) expr)->args : ((FuncExpr *) expr)->args;
	if (function != F_TEXTREGEXEQ && function != F_TEXTREGEXNE && function != F_SUBSTRING_TEXT_TEXT)
		return NULL;
	pattern = lsecond(args);
	if (!IsA(pattern, Const) || pattern->constisnull || !OidIsValid(collation) ||
		!get_collation_isdeterministic(collation) ||
		!parse_regex(TextDatumGetCString(pattern->constvalue), &regex))
		return NULL;

	self = palloc(sizeof(RegexKernel));
	*self = (RegexKernel){{.run = run_regex, .can_fail = true, .typed = true}, regex};
	self->subject = weir_kernel_operand(compiler, &self->kernel, linitial(args));
	self->function = function;
	info = palloc(sizeof(FmgrInfo));
	fmgr_info(function, info);
	self->fcinfo = palloc0(SizeForFunctionCallInfo(2));
	InitFunctionCallInfoData(*self->fcinfo, info, 2, collation, NULL, NULL);
	self->fcinfo->args[1].value = pattern->constvalue;
	return &self->kernel;
}
