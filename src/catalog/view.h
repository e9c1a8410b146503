/*
 * view.h
 *		A continuous view's definition.
 *
 * A definition is made of schema objects only, so that it follows renames and
 * a schema-only dump carries it: one internal view holds the query, another
 * holds the options as constants, and the result table's guard trigger names
 * the two.
 */
#ifndef WEIR_CATALOG_VIEW_H
#define WEIR_CATALOG_VIEW_H

#include "nodes/parsenodes.h"

#define WEIR_QUERY_PREFIX "query_" /* of the internal view's name */

/* In the view of options, these begin the names of columns that come in any number. */
#define WEIR_FOLLOW_PREFIX "follow "
#define WEIR_TIME_PREFIX "time "
#define WEIR_SETTING_PREFIX "set "
#define WEIR_CHOICE_PREFIX "plan "

/* The space keeps it out of the list of Weir's options. */
#define WEIR_STORAGE_COLUMN "storage parameters"

/* Choices that say that the view has had "keep", or "correct_for", and has its state from then. */
#define WEIR_CHOICE_EXPIRES "expires"
#define WEIR_CHOICE_SETTLES "settles"

/* It has been given one of those, and goes by timelines all the same, as its rows never change. */
#define WEIR_CHOICE_TIMELINES "timelines"

/* A column that option "time" names. */
typedef struct TimeColumn
{
	Oid relid;
	AttrNumber attnum;
} TimeColumn;

#define WEIR_MAX_PARALLEL 64

typedef struct ContinuousOptions
{
	bool final;
	bool fill;
	bool stop_on_error;
	bool live_clock;
	int parallel; /* 0 for the default, which is 1 */
	char *keep;	  /* durations as typed, or NULL: the plan knows their unit */
	char *correct_for;
	char *notify;	/* or NULL */
	char *together; /* or NULL */
	Oid sink;		/* or InvalidOid */
	List *follow;	/* OIDs of the tables named in the option */
	List *settings; /* DefElems: the settings that the query runs under */
	List *choices;	/* DefElems: what the planner has decided */

	/* TimeColumns, at most one of a table, and the durations for those tables, as typed or NULL. */
	List *times;
	char *lateness;
	char *idle;
	char *max_ahead;

	/* As typed, or NULL; and the storage parameters of its partitions, as SQL text or NULL. */
	char *partition_by;
	char *storage;
} ContinuousOptions;

typedef struct ViewDefinition
{
	Oid relid; /* the result table */
	Oid owner;
	Oid query_view;
	Oid options_view;
	ContinuousOptions options;
} ViewDefinition;

/* What weir_view_enter() changed. */
typedef struct ViewIdentity
{
	Oid user;
	int security_context;
	int guc_level;
} ViewIdentity;

/* Whether the relation has its guard, which a restore attaches last.  Takes no lock on it. */
extern bool weir_is_view(Oid relid);

/* The OIDs of all relations for which that holds. */
extern List *weir_view_list(void);

/* The number of views in the database, counting those that a restore has yet to complete. */
extern int weir_view_count_definitions(void);

/*
 * A parallel restore may attach a guard while tables that the view reads are
 * still being filled.  Each of its sessions that attaches one announces itself,
 * and no view of the database may step until they have all ended.  The second
 * function also counts a script that is under way; see catalog/restore.c.
 */
extern void weir_view_announce_restore(void);
extern bool weir_view_is_restoring(void);

/* Allocated in the current context; NULL if the relation is not a continuous view.  No lock. */
extern ViewDefinition *weir_view_definition(Oid relid);

/* The column that option "time" names for a table, or InvalidAttrNumber. */
extern AttrNumber weir_view_time_column(const ContinuousOptions *options, Oid relid);

/* For a column of the view of options that stands for a TimeColumn; else NULL. */
extern TimeColumn *weir_view_read_time(const Expr *expr);

/* Its option "together", or NULL.  No lock, and no error if the definition is not whole. */
extern char *weir_view_together(Oid relid);

/* A copy of the query, not yet rewritten, with its relations locked. */
extern Query *weir_view_query(const ViewDefinition *view);

/* Becomes the owner, restricted, under the view's settings.  An abort undoes it too. */
extern void weir_view_enter(const ViewDefinition *view, ViewIdentity *saved);
extern void weir_view_leave(const ViewIdentity *saved);

/*
 * For whoever enters often: the view's settings that differ from the session's, and an entry that
 * applies only those.  They serve for as long as the session's settings stay as they are.
 */
extern List *weir_view_other_settings(const ViewDefinition *view);
extern void weir_view_enter_with(const ViewDefinition *view, List *settings, ViewIdentity *saved);

#endif
