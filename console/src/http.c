/*
 * http.c
 *		Serves the page at /TOKEN/, and the queries' answers at /TOKEN/api/.
 *
 * Whoever gets an answer reads with the rights of the connected role, so there
 * are three guards.  Listening on loopback keeps other machines out, the Host
 * check keeps out a web site whose name has been pointed at loopback, and the
 * token keeps out the machine's other users.  Being part of the path, the token
 * comes along with every relative URL, and no cookie is needed.
 *
 * One thread answers all requests, in turn.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <microhttpd.h>

#include "database.h"
#include "files.h"
#include "http.h"

#define IDLE_TIMEOUT_S 30
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

typedef struct MHD_Connection Request;

/* Trusted Types make the browser refuse any attempt to turn a string into markup. */
static const char *const fixed_headers[][2] = {
	{"Content-Security-Policy",
	 "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
	 "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	 "require-trusted-types-for 'script'; trusted-types 'none'"},
	{"Cache-Control", "no-store"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "no-referrer"},
	{"X-Content-Type-Options", "nosniff"},
	{"Allow", "GET, HEAD"},
};

static const char *const media_types[][2] = {
	{".html", "text/html; charset=utf-8"},
	{".css", "text/css; charset=utf-8"},
	{".js", "text/javascript; charset=utf-8"},
	{".svg", "image/svg+xml"},
};

static enum MHD_Result
reply(Request *request, unsigned status, const char *type, const char *body)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(body), (void *) body, MHD_RESPMEM_MUST_COPY);
	bool ready;

	if (response == NULL)
		return MHD_NO;
	ready = MHD_add_response_header(response, "Content-Type", type);
	for (size_t i = 0; ready && i < lengthof(fixed_headers); i++)
		ready = MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
	ready = ready && MHD_queue_response(request, status, response);
	MHD_destroy_response(response);
	return ready ? MHD_YES : MHD_NO;
}

static bool
is_number(const char *text)
{
	return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0';
}

/* Any port will do, since an SSH tunnel may change it. */
static bool
names_loopback(const char *host)
{
	static const char *const names[] = {"127.0.0.1", "localhost"};

	for (size_t i = 0; host != NULL && i < lengthof(names); i++)
	{
		size_t length = strlen(names[i]);

		if (strncasecmp(host, names[i], length) == 0)
			return host[length] == '\0' || (host[length] == ':' && is_number(host + length + 1));
	}
	return false;
}

/* What follows /TOKEN/, or NULL.  The time taken does not tell how much of a guess was right. */
static const char *
after_token(const char *url, const char *token)
{
	volatile unsigned char difference = 0;

	if (strlen(url) < TOKEN_LENGTH + 2 || url[0] != '/' || url[TOKEN_LENGTH + 1] != '/')
		return NULL;
	for (int i = 0; i < TOKEN_LENGTH; i++)
		difference |= url[i + 1] ^ token[i];
	return difference == 0 ? url + TOKEN_LENGTH + 2 : NULL;
}

static enum MHD_Result
serve_file(Request *request, const char *name)
{
	const char *text = file_text(name);

	for (size_t i = 0; text != NULL && i < lengthof(media_types); i++)
	{
		if (strcmp(strrchr(name, '.'), media_types[i][0]) == 0)
			return reply(request, MHD_HTTP_OK, media_types[i][1], text);
	}
	return reply(request, MHD_HTTP_NOT_FOUND, PLAIN_TEXT, "There is no such file.");
}

/* api/NAME?id=OID&measure=TEXT&split=TEXT runs queries/NAME.sql, with those that it takes. */
static enum MHD_Result
serve_query(Request *request, PGconn *conn, const char *name)
{
	static const char *const parameters[][2] = {{"$1", "id"}, {"$2", "measure"}, {"$3", "split"}};
	const char *args[lengthof(parameters)] = {0};
	size_t nargs = 0;
	char file[64];
	const char *query;
	char *answer;
	enum MHD_Result result;

	snprintf(file, sizeof(file), "%s.sql", name);
	if ((query = file_text(file)) == NULL)
		return reply(request, MHD_HTTP_NOT_FOUND, PLAIN_TEXT, "There is no such query.");
	for (; nargs < lengthof(parameters) && strstr(query, parameters[nargs][0]) != NULL; nargs++)
		args[nargs] =
			MHD_lookup_connection_value(request, MHD_GET_ARGUMENT_KIND, parameters[nargs][1]);
	if (nargs > 0 && (args[0] == NULL || !is_number(args[0])))
		return reply(request, MHD_HTTP_BAD_REQUEST, PLAIN_TEXT, "The id must be a relation's OID.");

	if (database_ask(conn, query, (int) nargs, args, &answer))
		result = reply(request, MHD_HTTP_OK, "application/json", answer);
	else
		result = reply(request, MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN_TEXT,
					   answer != NULL ? answer : "out of memory");
	free(answer);
	return result;
}

static enum MHD_Result
serve(void *context, Request *request, const char *url, const char *method, const char *version,
	  const char *upload, size_t *upload_size, void **request_context)
{
	const HttpServer *server = context;
	const char *path = after_token(url, server->token);

	(void) version, (void) upload, (void) upload_size;
	if (!names_loopback(MHD_lookup_connection_value(request, MHD_HEADER_KIND, "Host")))
		return reply(request, MHD_HTTP_MISDIRECTED_REQUEST, PLAIN_TEXT,
					 "The console answers only as 127.0.0.1 or localhost.");
	if (path == NULL)
		return reply(request, MHD_HTTP_FORBIDDEN, PLAIN_TEXT,
					 "Open the whole address that weir-console printed when it started.");
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return reply(request, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT, "The console only reads.");

	/* A reply at the first call, before the request has ended, would close the connection. */
	if (*request_context == NULL)
	{
		*request_context = context;
		return MHD_YES;
	}
	if (strncmp(path, "api/", strlen("api/")) == 0)
		return serve_query(request, server->conn, path + strlen("api/"));
	return serve_file(request, path[0] != '\0' ? path : "index.html");
}

static bool
draw_token(char *token)
{
	unsigned char bytes[TOKEN_BYTES];

	if (getentropy(bytes, sizeof(bytes)) != 0)
	{
		perror("weir-console: could not draw a token");
		return false;
	}
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(token + 2 * i, 3, "%02x", bytes[i]);
	return true;
}

bool
http_start(HttpServer *server)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
								  .sin_port = htons(server->port),
								  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

	if (!draw_token(server->token))
		return false;
	server->daemon = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD, server->port, NULL, NULL, serve, server, MHD_OPTION_SOCK_ADDR,
		&address, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned) IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (server->daemon == NULL)
	{
		fprintf(stderr, "weir-console: could not listen on 127.0.0.1:%u: %m\n", server->port);
		return false;
	}
	server->port = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
	return true;
}

void
http_stop(HttpServer *server)
{
	MHD_stop_daemon(server->daemon);
}
