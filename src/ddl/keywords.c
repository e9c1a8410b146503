/*
 * keywords.c
 *		Catches the syntax error of a keyword spelling, and runs it after all.
 *
 * The only hook that sees a parse error is emit_log_hook, which the main loop
 * calls just before it aborts the transaction.  If the error is at our keyword
 * and that opens the client's text, nothing of the text has run, and it is safe
 * to hide the error and run the portable spelling instead.  Three things follow.
 *
 * The abort cannot be stopped, so in a transaction block it is given an empty
 * subtransaction to take.
 *
 * The main loop then resets MessageContext, as on each of its rounds.  After a
 * simple query it goes on to send ReadyForQuery, and the statement runs when
 * that message is about to leave.
 *
 * In the extended protocol it discards messages until Sync instead, and so
 * starts another round first.  A second reset therefore means that the error
 * was due, and it is raised from there.
 */
#include "postgres.h"

/* These only add members to Port, unused here, and would need other packages' headers. */
#undef ENABLE_GSS
#undef USE_OPENSSL

#include "access/xact.h"
#include "libpq/libpq.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "ddl/keywords.h"
#include "shared/settings.h"

#define COMMAND_COMPLETE 'C'
#define READY_FOR_QUERY 'Z'
#define PORTABLE_HINT "The portable spelling works everywhere: %s."

/* The statement whose error was hidden. */
static struct
{
	char *text; /* in TopMemoryContext; NULL if there is none */
	int offset;
	KeywordForm form;
	bool shielded;		 /* by a subtransaction */
	MemoryContext round; /* its deletion ends the matter */
} caught;

/* From the catch until the main loop has finished with the statement, no other is caught. */
static bool busy;

static emit_log_hook_type next_log_hook;
static const PQcommMethods *plain_methods;
static PQcommMethods watching_methods;

void
weir_keywords_refuse(const char *text, int offset, KeywordForm form)
{
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("syntax error at or near \"%.*s\"",
				   (int) strlen(form.is_stream ? "stream" : "continuous"), text + offset),
			errdetail("This spelling works only in a simple query with no other statement."),
			errhint(PORTABLE_HINT, weir_rewrite_outline(form)),
			errposition(pg_mbstrlen_with_len(text, offset) + 1));
}

/* Ends the watch for ReadyForQuery, and makes the caught text the current statement. */
static const char *
take_caught(void)
{
	char *text = caught.text;

	PqCommMethods = plain_methods;
	caught.text = NULL;
	MemoryContextSetParent(GetMemoryChunkContext(text), MessageContext);
	debug_query_string = text;
	return text;
}

static int
run_before_ready(char type, const char *body, size_t length)
{
	/* The statement leaves the transaction's status as it was, so the message stays true. */
	if (type == READY_FOR_QUERY)
	{
		const char *tag = weir_keywords_run(take_caught());

		MemoryContextDelete(caught.round);
		plain_methods->putmessage(COMMAND_COMPLETE, tag, strlen(tag) + 1);
	}
	return plain_methods->putmessage(type, body, length);
}

static void
on_second_round(void *arg)
{
	busy = false;
	if (caught.text != NULL)
		weir_keywords_refuse(take_caught(), caught.offset, caught.form);
}

static void
on_first_round(void *arg)
{
	static MemoryContextCallback callback = {.func = on_second_round};
	MemoryContext outer = CurrentMemoryContext;

	/* This reset is past deleting children, so a new child goes with the next. */
	caught.round = AllocSetContextCreate(MessageContext, "weir round", ALLOCSET_SMALL_SIZES);
	MemoryContextRegisterResetCallback(caught.round, &callback);
	if (caught.shielded)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(outer);
}

static void
catch_statement(ErrorData *error, int offset, KeywordForm form)
{
	static MemoryContextCallback callback = {.func = on_first_round};
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "weir statement", ALLOCSET_SMALL_SIZES);
	char *text = MemoryContextStrdup(context, debug_query_string);

	caught.shielded = IsTransactionBlock() && !IsAbortedTransactionBlockState();
	if (caught.shielded)
		BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(outer);

	busy = true;
	caught.text = text;
	caught.offset = offset;
	caught.form = form;
	MemoryContextRegisterResetCallback(MessageContext, &callback);

	plain_methods = PqCommMethods;
	watching_methods = *plain_methods;
	watching_methods.putmessage = run_before_ready;
	PqCommMethods = &watching_methods;

	error->output_to_client = false;
	error->output_to_server = false;
}

/* Whether the error is the parser's verdict on a client's own text, and an abort loses nothing. */
static bool
can_catch(const ErrorData *error)
{
	return weir_keywords && !busy && MyBackendType == B_BACKEND &&
		   whereToSendOutput == DestRemote && error->context == NULL &&
		   error->internalquery == NULL &&
		   (IsTransactionBlock() || !TransactionIdIsValid(GetTopTransactionIdIfAny()));
}

/* Returns whether the error has been hidden. */
static bool
inspect_syntax_error(ErrorData *error)
{
	const char *text = error->internalquery ? error->internalquery : debug_query_string;
	int position = error->internalquery ? error->internalpos : error->cursorpos;
	KeywordForm form;
	int offset;

	if (text == NULL || position <= 0)
		return false;
	offset = pg_mbcharcliplen(text, strlen(text), position - 1);

	/* The parser has lexed this far without fault if it stopped at a word. */
	if (can_catch(error) &&
		(pg_strncasecmp(text + offset, "stream", strlen("stream")) == 0 ||
		 pg_strncasecmp(text + offset, "continuous", strlen("continuous")) == 0) &&
		weir_rewrite_applies(text, offset, &form))
	{
		catch_statement(error, offset, form);
		return true;
	}
	if (weir_rewrite_guess(text, offset, &form))
		error->hint = psprintf(PORTABLE_HINT, weir_rewrite_outline(form));
	return false;
}

static void
on_log_message(ErrorData *error)
{
	if (error->elevel == ERROR && error->sqlerrcode == ERRCODE_SYNTAX_ERROR &&
		error->hint == NULL && inspect_syntax_error(error))
		return;
	if (next_log_hook)
		next_log_hook(error);
}

void
weir_keywords_install_hook(void)
{
	next_log_hook = emit_log_hook;
	emit_log_hook = on_log_message;
}
