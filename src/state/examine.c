/*
 * examine.c
 *		Checks whether state still makes sense under another collation or encoding.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/encoding.h"
#include "state/store_internal.h"

#define LISTS_OUT_OF_ORDER "its sorted state is out of order"

typedef struct Examination
{
	Store *store;
	int encoding;
	MemoryContext scratch;
	const char *fault;
} Examination;

static void
examine_record(void *arg, const Record *record)
{
	Examination *exam = arg;
	const Space *space = weir_store_find_space(exam->store, record->space);
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	if (exam->fault != NULL || space == NULL)
		return;
	caller = MemoryContextSwitchTo(exam->scratch);
	if (space->key != NULL && !weir_row_text_is_sound(space->key, record->key, exam->encoding))
		exam->fault = "its stored keys are in another encoding";
	else if (space->format != NULL && weir_space_hash(space, record->key) != record->hash)
		exam->fault = "its stored keys can no longer be found";
	else if (space->check.entry != NULL &&
			 !space->check.entry(space->check.arg, record->key, record->value))
		exam->fault = LISTS_OUT_OF_ORDER;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(exam->scratch);
}

const char *
weir_store_examine(Store *store, int encoding)
{
	Examination exam = {store, encoding};
	ListCell *cell;

	exam.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir examination", ALLOCSET_DEFAULT_SIZES);
	weir_store_survey(store, examine_record, &exam);
	foreach(cell, store->spaces)
	{
		const SpaceCheck *check = &((Space *) lfirst(cell))->check;

		if (check->finish != NULL && !check->finish(check->arg) && exam.fault == NULL)
			exam.fault = LISTS_OUT_OF_ORDER;
	}
	MemoryContextDelete(exam.scratch);
	return exam.fault;
}
