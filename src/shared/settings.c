/*
 * settings.c
 *		Defines Weir's configuration parameters.
 */
#include "postgres.h"

#include <limits.h>

#include "datatype/timestamp.h"
#include "utils/guc.h"

#include "shared/settings.h"

int weir_workers = 2;
int weir_state_memory_kb = 256 * 1024;
int weir_gather_delay_ms = 50;
int weir_reject_retention_s = 7 * SECS_PER_DAY;
int weir_max_recursion_depth = 100000;
int weir_max_recursion_size_kb = 100 * 1024;
bool weir_compress_log = true;
bool weir_vectorize = true;
bool weir_keywords = true;
bool weir_debug_parallel = false;

void
weir_settings_define(void)
{
	DefineCustomIntVariable("weir.workers", "Sets how many views of one database can run at once.",
							NULL, &weir_workers, weir_workers, 1, 1024, PGC_SIGHUP, 0, NULL, NULL,
							NULL);
	DefineCustomIntVariable(
		"weir.state_memory", "Sets the shared memory for the state of all continuous views.",
		"Beyond it, cold state moves to disk.", &weir_state_memory_kb, weir_state_memory_kb, 64,
		MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("weir.gather_delay",
							"Sets how long small writes may gather while they keep coming.", NULL,
							&weir_gather_delay_ms, weir_gather_delay_ms, 0, 10000, PGC_SIGHUP,
							GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("weir.reject_retention", "Sets how long rejected events are kept.",
							NULL, &weir_reject_retention_s, weir_reject_retention_s, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	DefineCustomIntVariable("weir.max_recursion_depth",
							"Sets how many rounds a continuous view's recursive query can have.",
							NULL, &weir_max_recursion_depth, weir_max_recursion_depth, 1,
							INT_MAX / 2, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"weir.max_recursion_size",
		"Sets by how much a continuous view's recursive query can grow in one step.",
		"Each waiting event adds a kilobyte.", &weir_max_recursion_size_kb,
		weir_max_recursion_size_kb, 64, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomBoolVariable("weir.compress_log", "Compresses large batches of wide events.",
							 "This has no effect in a server that was built without LZ4.",
							 &weir_compress_log, weir_compress_log, PGC_SIGHUP, 0, NULL, NULL,
							 NULL);
	DefineCustomBoolVariable("weir.vectorize", "Enables typed loops over columns.",
							 "When off, everything runs on the general path.", &weir_vectorize,
							 weir_vectorize, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("weir.keywords",
							 "Enables the STREAM and CONTINUOUS VIEW spellings of statements.",
							 NULL, &weir_keywords, weir_keywords, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"weir.debug_parallel",
		"Has views with the option \"parallel\" use their workers for any work.",
		"This is for tests, and makes small steps slow.", &weir_debug_parallel, weir_debug_parallel,
		PGC_SIGHUP, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	MarkGUCPrefixReserved("weir");
}
