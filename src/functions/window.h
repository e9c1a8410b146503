/*
 * window.h
 *		The arguments of weir.tumble(), weir.hop() and weir.session().
 *
 * Each is declared for timestamptz, timestamp, date and bigint, as
 * tumble(ts, size, origin), hop(ts, size, slide, origin) and session(ts, gap),
 * with a default for origin.  A NULL time is in no window, and an infinite one
 * is in a single window that starts and ends there.
 */
#ifndef WEIR_FUNCTIONS_WINDOW_H
#define WEIR_FUNCTIONS_WINDOW_H

/* No event may be in more windows. */
#define WEIR_MAX_HOPS 100000

typedef enum WindowKind
{
	WINDOW_NONE,
	WINDOW_TUMBLE,
	WINDOW_HOP,
	WINDOW_SESSION
} WindowKind;

/* In the units of shared/time.h. */
typedef struct WindowSpec
{
	int64 size;	 /* or a session's gap */
	int64 slide; /* equal to size unless hopping */
	int64 origin;
} WindowSpec;

extern WindowKind weir_window_kind(Oid function);

/* Reads and checks all arguments after the time, defaults included. */
extern WindowSpec weir_window_spec(WindowKind kind, Oid time_type, const Datum *args,
								   const bool *isnull);

/*
 * The OID of weir_internal.window_bound(time T, slide bigint, origin bigint,
 * shift bigint) returning T, for T timestamptz, timestamp or bigint: time
 * rounded down to origin plus a multiple of slide, plus shift.  It is strict
 * and immutable, leaves infinities as they are, and fails only out of range.
 */
extern Oid weir_window_bound_function(Oid type);
extern bool weir_is_window_bound_function(Oid function);

#endif
