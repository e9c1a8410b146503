/*
 * session.c
 *		GROUP BY a session window.
 *
 * Each key has a sorted list of sessions, of which a step loads those that its
 * events come near.  Events extend and join them at once.  Withdrawals only
 * note their time, and sessions are trimmed and split there when saved.
 *
 * With a gap of 10, events at 0 and 15 are the sessions [0, 10) and [15, 25).  One
 * at 8 joins them into [0, 25): their states are combined, and when that is saved
 * the two stored "forerunners" are withdrawn.  If the event at 8 is withdrawn
 * later, its neighbours among the key's rows turn out to be a gap apart, and the
 * rows of the shorter side are moved to a state of their own.
 *
 * A key has one timer, which is never after the end of its earliest session.  Events do
 * not move it, as that would cost two changes of a list each.  So the timer for the end
 * at 10 fires too early, and is set again for 25.
 *
 * A late event must not touch a session that is over, so a key remembers where its last
 * one ended.  It forgets that REACH_GAPS gaps later, here at 65.  A chain of late
 * events could still stretch a new session back to 24, so a session may grow backwards
 * only by REACH_GAPS gaps from where it began: from 65 to 25.  The answer therefore
 * does not depend on when the key was forgotten.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/aggregate/session_rows.h"

#define REACH_GAPS 4
#define PREFETCH_ROWS 8
#define FEW_SESSIONS 2

typedef struct SessionOp
{
	Grouping grouping;
	Oid time_type;
	int64 gap;
	int64 reach;
	SortedLists *sessions; /* by key */
	SessionRows *rows;	   /* NULL if the input is append-only */
} SessionOp;

/* The header of a stored session. */
typedef struct Bounds
{
	int64 first; /* the times of events */
	int64 last;
	int64 reach; /* the earliest time that a late event may have */
} Bounds;

typedef struct StoredSession
{
	Bounds bounds;
	Slice outcome;
	Slice state;
	bool listed; /* the list has an item that begins at the same time */
} StoredSession;

/* A stored session that a held one came from. */
typedef struct Forerunner
{
	int64 first;
	int64 last;
	Slice outcome;
	struct Forerunner *next;
} Forerunner;

typedef struct Session
{
	Bounds bounds;
	Slice state;
	Forerunner *replaces;
	List *withdrawn; /* pointers to times */
	struct Session *joined_to;
	int slot; /* in the batch being added, or -1 */
	bool changed;
} Session;

/* The header of a key's record. */
typedef struct KeyTimes
{
	int64 over_until; /* the end of its last session that is over */
	int64 timer;	  /* WEIR_TIME_MAX if it has none */
} KeyTimes;

typedef struct SessionKey
{
	Held held;
	KeyTimes times;
	bool stored;
	int nsessions;
	Session **sessions; /* in order; it has room for the next power of two */
	Session *only;		/* that room at first */

	/* Every stored session that a time in this range can touch is loaded. */
	int64 loaded_from;
	int64 loaded_to;
} SessionKey;

typedef struct EvaluatedSessions
{
	const Batch *batch;
	List *late; /* rows */
	List *sessions;
	Accumulation *accumulation;
} EvaluatedSessions;

static inline int64
end_after(const SessionOp *op, int64 last)
{
	return weir_time_add(last, op->gap);
}

/* A session is over when this, the last time that it could take, is below the floor. */
static inline int64
deadline_after(const SessionOp *op, int64 last)
{
	return weir_time_add(last, op->gap - 1);
}

static inline bool
are_apart(const SessionOp *op, int64 earlier, int64 later)
{
	return later > deadline_after(op, earlier);
}

static GroupName
name_session(const SessionOp *op, Slice key, Bounds bounds)
{
	return (GroupName){key, bounds.first, end_after(op, bounds.last)};
}

static StoredSession
unpack_session(Slice item)
{
	StoredSession stored;
	Slice parts[2];

	weir_grouping_unpack(item, &stored.bounds, sizeof(Bounds), parts, lengthof(parts));
	stored.outcome = parts[0];
	stored.state = parts[1];
	stored.listed = true;
	return stored;
}

static void
store_session(SessionOp *op, Slice key, const StoredSession *session)
{
	Slice item = weir_grouping_pack(&op->grouping, WEIR_SLICE(&session->bounds, sizeof(Bounds)),
									(Slice[]){session->outcome, session->state}, 2);

	if (session->listed)
		weir_aggregate_check_state(weir_list_replace(op->sessions, key, item));
	else
		weir_list_add(op->sessions, key, item, 1, 0);
}

static void
delete_session(SessionOp *op, Slice key, int64 first)
{
	weir_list_add(op->sessions, key, WEIR_SLICE(&first, sizeof(first)), -1, 0);
}

static void
load_key(Grouping *g, Held *held)
{
	SessionKey *key = (SessionKey *) held;

	key->times = (KeyTimes){WEIR_TIME_MIN, WEIR_TIME_MAX};
	key->stored = weir_grouping_load(g, held, &key->times, sizeof(KeyTimes));
	key->loaded_from = key->stored ? WEIR_TIME_MAX : WEIR_TIME_MIN;
	key->loaded_to = key->stored ? WEIR_TIME_MIN : WEIR_TIME_MAX;
}

/* Stores a key's record, with a timer at that time.  Any other must be gone. */
static void
store_key(Grouping *g, SessionKey *key, int64 timer)
{
	key->times.timer = timer;
	weir_grouping_store(g, &key->held, &key->times, sizeof(KeyTimes));
	if (timer != WEIR_TIME_MAX)
		weir_timers_add(g->timers, key->held.timeline, timer, key->held.key, 1);
}

static inline Session *
nth_session(const SessionKey *key, int n)
{
	return n >= 0 && n < key->nsessions ? key->sessions[n] : NULL;
}

/* How many of the held sessions start by then. */
static inline int
sessions_by(const SessionKey *key, int64 time)
{
	int low = 0;
	int high = key->nsessions;

	/* The newest session is the likeliest. */
	for (int middle = high - 1; low < high; middle = (low + high) / 2)
	{
		if (key->sessions[middle]->bounds.first <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static Session *
hold_session(Grouping *g, SessionKey *key, int place, Bounds bounds)
{
	Session *session = weir_held_alloc(g->held, sizeof(Session));
	int count = key->nsessions++;

	if (count == 0)
		key->sessions = &key->only;
	else if ((count & (count - 1)) == 0)
		key->sessions = memcpy(weir_held_alloc(g->held, 2 * count * sizeof(Session *)),
							   key->sessions, count * sizeof(Session *));
	memmove(key->sessions + place + 1, key->sessions + place, (count - place) * sizeof(Session *));
	*session = (Session){.bounds = bounds, .slot = -1};
	return key->sessions[place] = session;
}

/* Held sessions only grow, so one that covers a stored session has taken it in. */
static void
hold_stored(Grouping *g, SessionKey *key, StoredSession stored)
{
	int place = sessions_by(key, stored.bounds.first);
	Session *session = nth_session(key, place - 1);

	if (session != NULL && session->bounds.last >= stored.bounds.first)
		return;
	session = hold_session(g, key, place, stored.bounds);
	weir_grouping_set(g, &session->state, stored.state);
	session->replaces = weir_held_alloc(g->held, sizeof(Forerunner));
	*session->replaces = (Forerunner){stored.bounds.first, stored.bounds.last,
									  weir_held_copy(g->held, stored.outcome)};
}

static bool
begins_before(const void *time, Slice item)
{
	return weir_slice_int64(item, 0) < *(const int64 *) time;
}

/* When the last stored session began that did so before this time; or else the time. */
static int64
last_beginning(SessionOp *op, Slice key, int64 time)
{
	ListCursor *cursor = weir_list_open(op->sessions, key, true, begins_before, &time);
	ListItem item;

	if (weir_list_next(cursor, &item))
		time = weir_slice_int64(item.bytes, 0);
	weir_list_close(cursor);
	return time;
}

static void
load_around(SessionOp *op, SessionKey *key, int64 time)
{
	int64 from = last_beginning(op, key->held.key, time);
	ListCursor *cursor = weir_list_open(op->sessions, key->held.key, false, begins_before, &from);
	ListItem item;

	key->loaded_from = time;
	key->loaded_to = WEIR_TIME_MAX;
	while (weir_list_next(cursor, &item))
	{
		StoredSession stored = unpack_session(item.bytes);

		if (are_apart(op, time, stored.bounds.first))
		{
			key->loaded_to = weir_time_add(stored.bounds.first - 1, 1 - op->gap);
			break;
		}
		if (!are_apart(op, stored.bounds.last, time))
			hold_stored(&op->grouping, key, stored);
	}
	weir_list_close(cursor);
}

/* Few sessions are loaded at once, while their list is still in the processor's cache. */
static void
hold_key(Grouping *g, Held *held)
{
	SessionOp *op = (SessionOp *) g;
	SessionKey *key = (SessionKey *) held;
	ListCursor *cursor;
	ListItem item;

	load_key(g, held);
	if (!key->stored || weir_list_total(op->sessions, held->key) > FEW_SESSIONS)
		return;
	cursor = weir_list_open(op->sessions, held->key, false, NULL, NULL);
	while (weir_list_next(cursor, &item))
		hold_stored(g, key, unpack_session(item.bytes));
	weir_list_close(cursor);
	key->loaded_from = WEIR_TIME_MIN;
	key->loaded_to = WEIR_TIME_MAX;
}

/* For an event that is behind limit, given the sessions that it touches. */
static bool
is_too_late(const SessionOp *op, const SessionKey *key, int64 time, int64 limit,
			const Session *before, const Session *after)
{
	const Session *earliest = before ? before : after;

	if (earliest == NULL)
		return time < key->times.over_until || deadline_after(op, time) < limit;
	return time < key->times.over_until || deadline_after(op, earliest->bounds.last) < limit ||
		   time < earliest->bounds.reach;
}

/* Joins the session at a place to the one before it. */
static void
join_sessions(Grouping *g, SessionKey *key, int place)
{
	Session *session = nth_session(key, place - 1);
	Session *later = nth_session(key, place);
	Slice both =
		weir_accumulators_combine(g->accumulators, (Slice[]){session->state, later->state}, 2);
	MemoryContext caller = MemoryContextSwitchTo(g->held->context);
	Forerunner **end = &later->replaces;

	weir_grouping_set(g, &session->state, both);
	session->bounds.last = later->bounds.last;
	session->bounds.reach = Min(session->bounds.reach, later->bounds.reach);
	while (*end != NULL)
		end = &(*end)->next;
	*end = session->replaces;
	session->replaces = later->replaces;
	session->withdrawn = list_concat(session->withdrawn, later->withdrawn);
	later->joined_to = session;
	memmove(key->sessions + place, key->sessions + place + 1,
			(--key->nsessions - place) * sizeof(Session *));
	MemoryContextSwitchTo(caller);
}

static void
note_withdrawal(Grouping *g, Session *session, int64 time)
{
	MemoryContext caller = MemoryContextSwitchTo(g->held->context);

	session->withdrawn =
		lappend(session->withdrawn, memcpy(palloc(sizeof(time)), &time, sizeof(time)));
	MemoryContextSwitchTo(caller);
}

/* The session that a row counts in, made, grown or joined as needed; NULL if it is too late. */
static Session *
place_row(SessionOp *op, SessionKey *key, const Batch *batch, int row)
{
	Grouping *g = &op->grouping;
	int64 time =
		weir_time_from_datum(batch->columns[g->node->deadline.column].values[row], op->time_type);
	int64 limit = weir_timers_limit(g->timers, batch, row);
	int64 reach = weir_time_add(Max(time, limit), -op->reach);
	Session *session;
	Session *after;
	int place;

	if (time < key->loaded_from || time > key->loaded_to)
		load_around(op, key, time);
	place = sessions_by(key, time);
	session = nth_session(key, place - 1);
	after = nth_session(key, place);
	if (session != NULL && are_apart(op, session->bounds.last, time))
		session = NULL;
	if (after != NULL && are_apart(op, time, after->bounds.first))
		after = NULL;
	if (time < limit && is_too_late(op, key, time, limit, session, after))
		return NULL;

	if (weir_is_replaying(&g->op))
		return session != NULL && time <= session->bounds.last ? session : NULL;

	/* Updating input is not evaluated in a guard, so this may change the store. */
	if (op->rows != NULL && !weir_session_rows_add(op->rows, key->held.key, time, batch, row))
		return NULL;
	if (weir_batch_weight(batch, row) < 0)
	{
		weir_aggregate_check_state(session != NULL);
		note_withdrawal(g, session, time);
		return session;
	}

	if (session != NULL && after != NULL)
		join_sessions(g, key, place);
	else if (after != NULL)
		session = after;
	else if (session == NULL)
		session = hold_session(g, key, place, (Bounds){time, time, reach});
	session->bounds = (Bounds){Min(session->bounds.first, time), Max(session->bounds.last, time),
							   Min(session->bounds.reach, reach)};
	return session;
}

/* A row is followed to its key, and some rows later to the key's newest session. */
static pg_attribute_always_inline void
prefetch_sessions(Held *const *keys, const int32 *group_of, int remaining)
{
	const SessionKey *key;

	if (remaining <= 2 * PREFETCH_ROWS)
		return;
	key = (const SessionKey *) keys[group_of[2 * PREFETCH_ROWS]];
	__builtin_prefetch(&key->nsessions);
	__builtin_prefetch(&key->loaded_to);
	key = (const SessionKey *) keys[group_of[PREFETCH_ROWS]];
	if (key->nsessions == 0)
		return;
	__builtin_prefetch(key->sessions[key->nsessions - 1]);
	__builtin_prefetch(&key->sessions[key->nsessions - 1]->changed);
}

static void *
evaluate_batch(Grouping *g, const Batch *batch, int offset)
{
	EvaluatedSessions *evaluated = palloc0(sizeof(EvaluatedSessions));
	RowGroups groups;
	Held **keys = weir_grouping_hold_all(g, batch, &groups);
	Session **placed = palloc(batch->nrows * sizeof(Session *));
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	int32 *slots = palloc(batch->nrows * sizeof(int32));
	Slice *states = palloc(batch->nrows * sizeof(Slice));
	int nrows = 0;

	evaluated->batch = batch;
	for (int row = 0; row < batch->nrows; row++)
	{
		prefetch_sessions(keys, groups.group_of + row, batch->nrows - row);
		if (weir_column_isnull(&batch->columns[g->node->deadline.column], row))
			continue;
		placed[nrows] =
			place_row((SessionOp *) g, (SessionKey *) keys[groups.group_of[row]], batch, row);
		if (placed[nrows] != NULL)
			rows[nrows++] = row;
		else
			evaluated->late = lappend_int(evaluated->late, row);
	}
	for (int i = 0; i < nrows; i++)
	{
		Session *session = placed[i];

		while (session->joined_to != NULL)
			session = session->joined_to;
		if (session->slot < 0)
		{
			session->slot = list_length(evaluated->sessions);
			states[session->slot] = session->state;
			__builtin_prefetch(session->state.data);
			evaluated->sessions = lappend(evaluated->sessions, session);
		}
		slots[i] = session->slot;
	}
	if (nrows > 0)
		evaluated->accumulation = weir_accumulate_evaluate(
			g->accumulators, nrows == batch->nrows ? batch : weir_batch_gather(batch, rows, nrows),
			slots, list_length(evaluated->sessions), states);
	return evaluated;
}

static void
apply_batch(Grouping *g, void *arg)
{
	EvaluatedSessions *evaluated = arg;
	Slice *states;
	ListCell *lc;

	foreach(lc, evaluated->late)
		weir_reject_late(&g->op, evaluated->batch, lfirst_int(lc));
	if (evaluated->accumulation == NULL)
		return;
	states = weir_accumulate_apply(evaluated->accumulation);
	foreach(lc, evaluated->sessions)
	{
		Session *session = lfirst(lc);

		weir_grouping_set(g, &session->state, states[session->slot]);
		session->slot = -1;
		session->changed = true;
	}
}

static StoredSession *
make_piece(Bounds bounds, Slice state)
{
	StoredSession *piece = palloc0(sizeof(StoredSession));

	piece->bounds = bounds;
	piece->state = state;
	return piece;
}

static int
compare_times(const ListCell *a, const ListCell *b)
{
	return weir_grouping_compare_items(NULL, WEIR_SLICE(lfirst(a), sizeof(int64)),
									   WEIR_SLICE(lfirst(b), sizeof(int64)));
}

/* What is left of a session after its withdrawals: none, one or several. */
static List *
split_session(SessionOp *op, Slice key, Session *session)
{
	Bounds *rest = &session->bounds;
	List *pieces = NIL;
	ListCell *lc;

	if (weir_accumulated_rows(session->state) == 0)
	{
		weir_accumulators_drop(op->grouping.accumulators, session->state);
		return NIL;
	}
	if (session->withdrawn != NIL)
	{
		rest->first = weir_session_rows_nearest(op->rows, key, rest->first, false);
		rest->last = weir_session_rows_nearest(op->rows, key, rest->last, true);
	}
	list_sort(session->withdrawn, compare_times);
	foreach(lc, session->withdrawn)
	{
		int64 time = *(int64 *) lfirst(lc);
		Bounds head = *rest;
		Slice state;

		if (time <= rest->first || time >= rest->last)
			continue;
		head.last = weir_session_rows_nearest(op->rows, key, time, true);
		time = weir_session_rows_nearest(op->rows, key, time, false);
		if (!are_apart(op, head.last, time))
			continue;

		/* Move the rows of the shorter side. */
		rest->first = time;
		if ((uint64) head.last - head.first <= (uint64) rest->last - rest->first)
			state = weir_session_rows_split(op->rows, key, head.first, head.last, &session->state);
		else
		{
			state = session->state;
			session->state =
				weir_session_rows_split(op->rows, key, rest->first, rest->last, &state);
		}
		pieces = lappend(pieces, make_piece(head, state));
	}
	return lappend(pieces, make_piece(*rest, session->state));
}

/*
 * A stored session's item passes to a piece that begins when it did, and its row
 * to one that also ends when it did.  Else they go.
 */
static void
replace_session(SessionOp *op, Slice key, const Forerunner *old, List *pieces)
{
	GroupName name = {key, old->first, end_after(op, old->last)};
	StoredSession *heir = NULL;
	ListCell *lc;

	foreach(lc, pieces)
		if (((StoredSession *) lfirst(lc))->bounds.first == old->first)
			heir = lfirst(lc);
	if (heir != NULL)
		heir->listed = true;
	else
		delete_session(op, key, old->first);
	if (heir != NULL && heir->bounds.last == old->last)
		heir->outcome = old->outcome;
	else
		weir_grouping_emit(&op->grouping, &name, old->outcome, WEIR_NO_OUTCOME);
}

static void
show_session(SessionOp *op, Slice key, StoredSession *session)
{
	GroupName name = name_session(op, key, session->bounds);
	Slice before = session->outcome;

	session->outcome = weir_grouping_outcome(&op->grouping, &name, &session->state, 1, before);
	weir_grouping_emit(&op->grouping, &name, before, session->outcome);
}

/* Returns the earliest deadline of what it stored. */
static int64
save_session(SessionOp *op, Slice key, Session *session)
{
	List *pieces = split_session(op, key, session);
	int64 deadline = WEIR_TIME_MAX;
	ListCell *lc;

	for (const Forerunner *old = session->replaces; old != NULL; old = old->next)
		replace_session(op, key, old, pieces);
	foreach(lc, pieces)
	{
		StoredSession *piece = lfirst(lc);

		if (!op->grouping.node->final && !weir_is_replaying(&op->grouping.op))
			show_session(op, key, piece);
		store_session(op, key, piece);
		deadline = Min(deadline, deadline_after(op, piece->bounds.last));
	}
	return deadline;
}

static void
save_key(Grouping *g, Held *held)
{
	SessionOp *op = (SessionOp *) g;
	SessionKey *key = (SessionKey *) held;
	int64 timer = key->times.timer;

	for (int i = 0; i < key->nsessions; i++)
	{
		Session *session = key->sessions[i];
		int64 deadline = session->changed ? save_session(op, held->key, session) : WEIR_TIME_MAX;

		CHECK_FOR_INTERRUPTS();
		if (weir_timers_active(g->timers))
			timer = Min(timer, deadline);
	}

	if (timer < key->times.timer)
	{
		if (key->times.timer != WEIR_TIME_MAX)
			weir_timers_add(g->timers, held->timeline, key->times.timer, held->key, -1);
		store_key(g, key, timer);
	}
	else if (timer == WEIR_TIME_MAX && weir_list_total(op->sessions, held->key) == 0)
		weir_store_delete(g->records, held->key);
	else if (!key->stored)
		store_key(g, key, timer);
}

static void
end_session(SessionOp *op, SessionKey *key, StoredSession *session)
{
	if (op->grouping.node->final)
		show_session(op, key->held.key, session);
	weir_accumulators_drop(op->grouping.accumulators, session->state);
	delete_session(op, key->held.key, session->bounds.first);
	if (op->rows != NULL)
		weir_session_rows_forget(op->rows, key->held.key, session->bounds.last);
	key->times.over_until = end_after(op, session->bounds.last);
}

static void
visit_key(WeirOp *base, const Timer *timer)
{
	SessionOp *op = (SessionOp *) base;
	Grouping *g = &op->grouping;
	SessionKey key = {.held = {timer->payload, timer->timeline}};
	ListCursor *cursor = weir_list_open(op->sessions, timer->payload, false, NULL, NULL);
	ListItem item;
	int64 forget_at;

	load_key(g, &key.held);
	while (weir_list_next(cursor, &item))
	{
		StoredSession session = unpack_session(item.bytes);

		if (deadline_after(op, session.bounds.last) > timer->value)
		{
			store_key(g, &key, deadline_after(op, session.bounds.last));
			return;
		}
		end_session(op, &key, &session);
	}

	forget_at = weir_time_add(key.times.over_until, op->reach - 1);
	if (forget_at < timer->limit)
		weir_store_delete(g->records, timer->payload);
	else
		store_key(g, &key, forget_at);
}

/* Stores each session of a key again, as changed.  Returns the earliest deadline. */
static int64
rewrite_sessions(SessionOp *op, Slice key,
				 void (*change)(SessionOp *op, Slice key, StoredSession *session))
{
	ListCursor *cursor = weir_list_open(op->sessions, key, false, NULL, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir session", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 deadline = WEIR_TIME_MAX;
	ListItem item;

	while (weir_list_next(cursor, &item))
	{
		StoredSession session = unpack_session(item.bytes);

		CHECK_FOR_INTERRUPTS();
		change(op, key, &session);
		store_session(op, key, &session);
		deadline = Min(deadline, deadline_after(op, session.bounds.last));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	weir_list_close(cursor);
	return deadline;
}

static void
recast_session(SessionOp *op, Slice key, StoredSession *session)
{
	session->state = weir_accumulators_recast(op->grouping.accumulators, session->state);
}

static void
revise_key(void *arg, Slice bytes)
{
	Grouping *g = arg;
	SessionKey key = {.held = {bytes, WEIR_NO_TIMELINE}};
	int64 deadline = rewrite_sessions(arg, bytes, recast_session);

	load_key(g, &key.held);
	if (g->op.entry->chores & CHORE_TIMERS)
		store_key(g, &key, deadline);
}

static void
repeat_session(SessionOp *op, Slice key, StoredSession *session)
{
	GroupName name = name_session(op, key, session->bounds);

	session->outcome =
		weir_grouping_repeat(&op->grouping, &name, &session->state, 1, session->outcome);
}

static void
repeat_key(void *arg, Slice bytes)
{
	SessionKey key = {.held.key = bytes};

	load_key(arg, &key.held);
	rewrite_sessions(arg, key.held.key, repeat_session);
}

static void
session_repeat(WeirOp *op)
{
	weir_store_each(((Grouping *) op)->records, repeat_key, op);
}

static void
session_init(WeirOp *base)
{
	static const GroupingMethods methods = {.held_size = sizeof(SessionKey),
											.push = weir_grouping_add,
											.load = hold_key,
											.evaluate = evaluate_batch,
											.apply = apply_batch,
											.save = save_key,
											.revise = revise_key,
											.evaluates_in_place = true};
	SessionOp *op = (SessionOp *) base;
	Grouping *g = &op->grouping;

	weir_grouping_init(g, &methods, true);
	op->time_type = getBaseType(TupleDescAttr(g->input, g->node->deadline.column)->atttypid);
	op->gap = g->node->size;
	op->reach = Min(op->gap, PG_INT64_MAX / REACH_GAPS) * REACH_GAPS;
	g->lists = op->sessions = weir_lists_create(base->store, base->node->id, "sessions",
												g->key_format, weir_grouping_compare_items, NULL);
	weir_timers_name_keys(g->timers, g->records, op->sessions);
	if (g->updating)
		op->rows = weir_session_rows_create(g);
}

static void
session_drain(WeirOp *op)
{
	weir_grouping_flush((Grouping *) op);
	weir_timers_fire(((Grouping *) op)->timers, visit_key);
}

static void
session_explain(const WeirOp *op, OperatorInfo *info)
{
	weir_grouping_explain((const Grouping *) op, "aggregate by session window", "sessions", info);
}

const OperatorMethods weir_session_methods = {
	.name = "session",
	.layout = 1,
	.size = sizeof(SessionOp),
	.init = session_init,
	.push = weir_grouping_push,
	.drain = session_drain,
	.explain = session_explain,
	.revise = weir_grouping_revise,
	.repeat = session_repeat,
};
