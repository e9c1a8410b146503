/*
 * manifest.h
 *		What a view's stored state means: one row a view.
 *
 * The store holds bytes in numbered spaces.  The manifest has an entry for each
 * operator that keeps state, which says what the operator computes and which
 * space has which of its parts.  So state belongs to a meaning and not to a
 * place in the plan: it is found again after an upgrade or a REPLACE has put
 * other operators around it, and is never read as something that it is not.
 *
 * The row is written under the same locks as the view's progress.  A view of
 * release 0.1 has none until it is first loaded.
 */
#ifndef WEIR_CATALOG_MANIFEST_H
#define WEIR_CATALOG_MANIFEST_H

#include "nodes/pg_list.h"

/* Begins the names of the spaces that an entry has for CHORE_REFILL. */
#define WEIR_FORMER_SPACE "former "

/* The layout of all that release 0.1 stored. */
#define WEIR_FIRST_LAYOUT 1

typedef struct NamedSpace
{
	char *name;
	uint32 number;
	bool used; /* an operator of this process has asked for it; not stored */
} NamedSpace;

/* One aggregate's part of each group's state. */
typedef struct StoredCall
{
	int id;			/* stays while other aggregates come and go */
	int fixed_size; /* these two are -1 until the operator has said */
	int nvarying;
	bool added;		  /* to groups that had rows already */
	int64 known_from; /* it is NULL in earlier windows, whose events it has not all seen */
} StoredCall;

/* What a changed definition leaves for the next step to do to an entry's state. */
typedef enum Chore
{
	CHORE_START = 1 << 0,	/* it is new, and is filled by what operators beneath it repeat */
	CHORE_TIMERS = 1 << 1,	/* it was to be kept for ever, and needs timers now */
	CHORE_RECAST = 1 << 2,	/* its groups are laid out for former_calls */
	CHORE_REPEAT = 1 << 3,	/* all its present rows are to be emitted again */
	CHORE_REDRAW = 1 << 4,	/* the output: the table is to be brought into line with those */
	CHORE_REINDEX = 1 << 5, /* the output: the rows stay, and are to be entered anew */
	CHORE_REFILL = 1 << 6,	/* it starts with the input rows that are in its former spaces */
} Chore;

typedef struct ManifestEntry
{
	char *kind;	  /* the operator's name */
	int layout;	  /* the version of its way of storing state, which stays as it was made */
	uint64 shape; /* see plan/meaning.h */

	int owner;	  /* under which the store counts its bytes */
	List *spaces; /* NamedSpaces */
	List *calls;  /* StoredCalls, in the order of the node's */

	/*
	 * The grace that the state has been kept under, and the watermark less that
	 * grace when it last changed.  If keep goes from 3 days to 30 on the 10th,
	 * closed_at is the 7th: what was over then has no state, and stays over.
	 */
	int64 grace;
	int64 closed_at;

	int chores;
	List *former_calls;
	/* For the output's chores. */
	int former_columns; /* how many the table had when its rows were entered */
	int64 undated_at;	/* the reading at which rows count as made, if their time is not known */

	/* Not stored. */
	int next_serial; /* for the number of a new space */
	bool differs;	 /* its operator has needed other spaces or sizes than it had */
} ManifestEntry;

/* What "keep" has taken from the view's table.  It goes with the rows, from plan to plan. */
typedef struct Expiry
{
	/* Under earlier definitions, it has removed the rows that are over at this reading. */
	int64 at;

	/* The same as it was when the view was last computed again, even if that brings rows back. */
	int64 before;
} Expiry;

typedef struct Manifest
{
	/* Once fitted to a plan: by node id, NULL for a node without state.  The output's is last. */
	int nentries;
	ManifestEntry **entries;

	/* These three are comparable only with those of the same origin; see lifecycle/fit.c. */
	uint64 origin;
	uint64 plain_views;
	uint64 wiring;

	int serials; /* no space has ever had a serial from this on */

	Expiry expired;
} Manifest;

/* Reads the latest committed row, into the current context.  NULL if there is none. */
extern Manifest *weir_manifest_read(int64 id);
extern void weir_manifest_write(int64 id, const Manifest *manifest);
extern void weir_manifest_delete(int64 id);

static inline ManifestEntry *
weir_manifest_output(const Manifest *manifest)
{
	return manifest->entries[manifest->nentries - 1];
}

/* Like serials, but also above those that have been given out since it was read. */
extern int weir_manifest_serials(const Manifest *manifest);

extern StoredCall *weir_manifest_new_call(int id, bool added);

/* Whether a call, or any of the entry's, has no part in the stored groups yet. */
extern bool weir_manifest_call_is_new(const ManifestEntry *entry, const StoredCall *call);
extern bool weir_manifest_has_new_calls(const ManifestEntry *entry);

#endif
