/*
 * database.c
 *		Connects, and runs the embedded queries.
 *
 * Every query runs in a read-only transaction of its own that is rolled back,
 * so no snapshot or lock is held between requests.  Timeouts are short, since
 * the console must not queue behind DDL, and search_path is fixed, so that no
 * user's function can stand in for one of PostgreSQL's.
 *
 * A query whose column is named "next_query" is run as by psql's \gexec.  That
 * leaves the quoting of identifiers to the server's format().
 *
 * A server that hangs enforces no timeout, so the console has its own.  It then
 * gives up the connection, and makes another for the next request.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "database.h"

/* Longer than statement_timeout, whose error says more. */
#define SILENCE_MS 7000

#define BEGIN_READING                                                                              \
	"BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY;"                                             \
	"SET LOCAL search_path = pg_catalog, pg_temp;"                                                 \
	"SET LOCAL statement_timeout = '5s';"                                                          \
	"SET LOCAL lock_timeout = '200ms';"                                                            \
	"SET LOCAL max_parallel_workers_per_gather = 0;"                                               \
	"SET LOCAL work_mem = '32MB';"                                                                 \
	"SET LOCAL jit = off"

static PGconn *
try_connect(const ConnectionOptions *options, const char *password)
{
	/* What comes before dbname gives way to a connection string; what follows overrides it. */
	const char *const keys[] = {"host",
								"port",
								"user",
								"password",
								"fallback_application_name",
								"connect_timeout",
								"dbname",
								"client_encoding",
								NULL};
	const char *const values[] = {
		options->host,	 options->port,	 options->user,
		password,		 "weir-console", getenv("PGCONNECT_TIMEOUT") ? NULL : "5",
		options->dbname, "UTF8",		 NULL};

	return PQconnectdbParams(keys, values, true);
}

static bool
has_weir(PGconn *conn)
{
	char *answer;
	bool found = database_ask(
		conn, "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'weir')", 0, NULL, &answer);

	if (!found)
		fprintf(stderr, "weir-console: %s\n", answer ? answer : "out of memory");
	else if (strcmp(answer, "t") != 0)
	{
		fprintf(stderr, "weir-console: database \"%s\" does not have the extension \"weir\"\n",
				PQdb(conn));
		found = false;
	}
	free(answer);
	return found;
}

PGconn *
database_connect(const ConnectionOptions *options)
{
	PGconn *conn =
		try_connect(options, options->prompt == PROMPT_ALWAYS ? getpass("Password: ") : NULL);

	if (PQstatus(conn) != CONNECTION_OK && PQconnectionNeedsPassword(conn) &&
		options->prompt == PROMPT_IF_NEEDED)
	{
		PQfinish(conn);
		conn = try_connect(options, getpass("Password: "));
	}
	if (PQstatus(conn) != CONNECTION_OK)
		fprintf(stderr, "weir-console: %s", PQerrorMessage(conn));
	else if (has_weir(conn))
		return conn;
	PQfinish(conn);
	return NULL;
}

/* One request's use of the connection. */
typedef struct Exchange
{
	PGconn *conn;
	bool timed_out;
} Exchange;

/* The last result of what was sent, or NULL. */
static PGresult *
receive(Exchange *exchange)
{
	PGconn *conn = exchange->conn;
	PGresult *last = NULL;

	for (;;)
	{
		PGresult *result;

		while (PQisBusy(conn))
		{
			struct pollfd socket = {.fd = PQsocket(conn), .events = POLLIN};
			int ready = poll(&socket, 1, SILENCE_MS);

			/* libpq then finds the connection closed, and ends the query in its usual way. */
			if (ready == 0 || (ready < 0 && errno != EINTR))
			{
				exchange->timed_out = true;
				shutdown(socket.fd, SHUT_RDWR);
			}
			if (!PQconsumeInput(conn))
				break;
		}
		if ((result = PQgetResult(conn)) == NULL)
			return last;
		PQclear(last);
		last = result;
	}
}

static bool
command(Exchange *exchange, const char *sql)
{
	PGresult *result = PQsendQuery(exchange->conn, sql) ? receive(exchange) : NULL;
	bool done = PQresultStatus(result) == PGRES_COMMAND_OK;

	PQclear(result);
	return done;
}

/* A connection that broke while it was idle shows that only when it is used. */
static bool
begin(Exchange *exchange)
{
	if (command(exchange, BEGIN_READING))
		return true;
	if (exchange->timed_out)
		return false;
	PQreset(exchange->conn);
	return PQstatus(exchange->conn) == CONNECTION_OK && command(exchange, BEGIN_READING);
}

static bool
has_value(const PGresult *result)
{
	return PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1 &&
		   !PQgetisnull(result, 0, 0);
}

static PGresult *
run(Exchange *exchange, const char *query, int nargs, const char *const *args)
{
	if (!PQsendQueryParams(exchange->conn, query, nargs, NULL, args, NULL, NULL, 0))
		return NULL;
	return receive(exchange);
}

static PGresult *
execute(Exchange *exchange, const char *query, int nargs, const char *const *args)
{
	PGresult *result = run(exchange, query, nargs, args);
	PGresult *next;

	if (!has_value(result) || strcmp(PQfname(result, 0), "next_query") != 0)
		return result;
	next = run(exchange, PQgetvalue(result, 0, 0), 0, NULL);
	PQclear(result);
	return next;
}

/* Whether some byte of the answer is no character, or one that UTF-8 lacks. */
static bool
cannot_convert(const PGresult *result)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return state != NULL && (strcmp(state, "22021") == 0 || strcmp(state, "22P05") == 0);
}

static const char *
problem(const Exchange *exchange, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	if (exchange->timed_out)
		return "the database does not answer";
	if (PQresultStatus(result) == PGRES_TUPLES_OK)
		return "there is no such view that this role may read";
	return message != NULL ? message : PQerrorMessage(exchange->conn);
}

bool
database_ask(PGconn *conn, const char *query, int nargs, const char *const *args, char **answer)
{
	Exchange exchange = {.conn = conn};
	PGresult *result = begin(&exchange) ? execute(&exchange, query, nargs, args) : NULL;
	bool answered;

	/* One such byte must not cost the whole answer.  Unconverted, the browser marks it. */
	if (cannot_convert(result) &&
		command(&exchange, "ROLLBACK;" BEGIN_READING "; SET LOCAL client_encoding = SQL_ASCII"))
	{
		PQclear(result);
		result = execute(&exchange, query, nargs, args);
	}
	answered = has_value(result);
	*answer = strdup(answered ? PQgetvalue(result, 0, 0) : problem(&exchange, result));
	PQclear(result);
	command(&exchange, "ROLLBACK");
	return answered && *answer != NULL;
}
