/*
 * database.h
 *		The console's one connection.  Only one thread may use it at a time.
 */
#ifndef CONSOLE_DATABASE_H
#define CONSOLE_DATABASE_H

#include <stdbool.h>

#include <libpq-fe.h>

typedef enum PasswordPrompt
{
	PROMPT_IF_NEEDED,
	PROMPT_NEVER,
	PROMPT_ALWAYS
} PasswordPrompt;

/* NULL leaves a value to libpq's environment variables and defaults. */
typedef struct ConnectionOptions
{
	const char *host;
	const char *port;
	const char *user;
	const char *dbname; /* or a connection string */
	PasswordPrompt prompt;
} ConnectionOptions;

/* Says why on stderr and returns NULL, unless it reaches a database that has Weir. */
extern PGconn *database_connect(const ConnectionOptions *options);

/*
 * Runs a query of one value in a read-only transaction, with $1 and so on bound
 * to the arguments, of which any may be NULL.  Sets *answer to the value or to
 * the error, for the caller to free; NULL means that memory ran out.  It may
 * hold bytes that are not UTF-8.
 */
extern bool database_ask(PGconn *conn, const char *query, int nargs, const char *const *args,
						 char **answer);

#endif
