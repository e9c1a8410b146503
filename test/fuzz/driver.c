/*
 * driver.c
 *		The SQL function that hands a single-user backend over to libFuzzer.
 *
 * Each input has a subtransaction and a memory context to itself.  libFuzzer
 * ends the process when its time is up.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "fuzz.h"

#define CORPUS "corpus"

typedef struct Target
{
	const char *name;
	void (*run)(Slice input);
	void (*prepare)(void);
} Target;

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(fuzz);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8 *data, size_t size));

static const Target targets[] = {
	{"keywords", fuzz_keywords, fuzz_keywords_prepare},
	{"pattern", fuzz_pattern, fuzz_pattern_prepare},
	{"batch", fuzz_batch, fuzz_batch_prepare},
	{"row", fuzz_row, fuzz_row_prepare},
	{"journal", fuzz_journal, fuzz_journal_prepare},
	{"block", fuzz_block, fuzz_journal_prepare},
	{"packing", fuzz_packing, fuzz_packing_prepare},
	{"node", fuzz_node, NULL},
};

static const Target *target;

void
fuzz_fail(const char *what)
{
	fprintf(stderr, "finding: %s\n", what);
	abort();
}

void
fuzz_seed(Slice input)
{
	static int count;
	FILE *file = fopen(psprintf(CORPUS "/seed-%d", count++), "wb");

	REQUIRE(file != NULL && fwrite(input.data, 1, input.len, file) == (size_t) input.len);
	fclose(file);
}

/* An assertion-enabled server reports a write past the end of an allocation as a warning. */
static void
on_message(ErrorData *message)
{
	if (message->elevel == WARNING && message->sqlerrcode == ERRCODE_WARNING)
		fuzz_fail(message->message);
	message->output_to_server = false;
}

static int
run_input(const uint8 *data, size_t size)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(outer, "fuzz input", ALLOCSET_DEFAULT_SIZES);
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		target->run(WEIR_SLICE(data, size));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (geterrcode() == ERRCODE_INTERNAL_ERROR)
			fuzz_fail(CopyErrorData()->message);
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return 0;
}

Datum
fuzz(PG_FUNCTION_ARGS)
{
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *options[] = {name,
					   psprintf("-max_total_time=%d", PG_GETARG_INT32(1)),
					   "-max_len=2000",
					   "-timeout=10",
					   "-print_final_stats=1",
					   CORPUS};
	char **argv = options;
	int argc = lengthof(options);

	for (int i = 0; i < (int) lengthof(targets); i++)
		if (strcmp(targets[i].name, name) == 0)
			target = &targets[i];
	if (target == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("no fuzz target \"%s\"", name));
	if (target->prepare != NULL)
		target->prepare();

	/* libFuzzer leaves alone a signal that has a handler. */
	signal(SIGALRM, SIG_DFL);
	signal(SIGFPE, SIG_DFL);
	emit_log_hook = on_message;
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, run_input));
}
