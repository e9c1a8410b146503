/*
 * turn.h
 *		One transaction of a source, and the kinds of work done in it.
 */
#ifndef WEIR_SOURCE_TURN_H
#define WEIR_SOURCE_TURN_H

#include "datatype/timestamp.h"

#include "source/definition.h"

/* A source writes this many events, or bytes, at a time. */
#define SOURCE_PIECE_ROWS 8192
#define SOURCE_PIECE_BYTES ((Size) 4 * 1024 * 1024)

typedef enum TurnOutcome
{
	TURN_DONE,	 /* it took all there was when it began */
	TURN_MORE,	 /* it stopped early, to commit */
	TURN_HELD,	 /* it must wait a little: for a lock, for max_backlog, for a file's writer */
	TURN_FAILED, /* nothing was committed */
	TURN_GONE	 /* there is no such source */
} TurnOutcome;

/* Runs as the source's role.  If it calls weir_turn_hold(), the source's row is saved after it. */
typedef TurnOutcome (*TurnBody)(Source *source, void *arg);

/* Starts and ends a transaction.  With TURN_FAILED, *error is set, in the current context. */
extern TurnOutcome weir_turn_run(int64 id, TurnBody body, void *arg, ErrorData **error);

/* Runs a body within a transaction, whose constraints are immediate from then on. */
extern TurnOutcome weir_turn_as_owner(Source *source, TurnBody body, void *arg);

/* Starts and ends a transaction for work of Weir's own.  Returns the error, or NULL. */
extern ErrorData *weir_turn_transaction(void (*work)(void *arg), void *arg);

/* To be called once nothing more can block.  Raises an error if the source has been dropped. */
extern void weir_turn_hold(Source *source);

/* The present session's settings that a source keeps. */
extern List *weir_turn_settings(void);

/* When a scan that must start over in the next turn should stop, so as to commit. */
typedef struct TurnPace
{
	TimestampTz began;
	TimestampTz stop; /* 0 before the first piece */
} TurnPace;

/* To be called after each piece of new rows. */
extern bool weir_turn_should_stop(TurnPace *pace);

/* The bodies. */
extern TurnOutcome weir_spool_turn(Source *source, void *arg);
extern TurnOutcome weir_poll_turn(Source *source, void *arg);
extern TurnOutcome weir_file_turn(Source *source, void *arg);
extern TurnOutcome weir_kafka_turn(Source *source, void *arg);
extern TurnOutcome weir_kafka_sink_turn(Source *sink, void *arg);

#endif
