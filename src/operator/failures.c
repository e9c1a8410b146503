/*
 * failures.c
 *		Holds the errors of updating rows until it is known that the rows stay.
 *
 * A join sees the changes of its inputs one after the other, so within a step
 * it emits pairs that no SELECT would return, such as a new group with the old
 * total of zero.  An error in such a pair must be forgotten with the pair.
 *
 * Rows count as equal if their rejects would read the same.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "compat.h"
#include "operator/failures.h"

typedef struct Latest
{
	uint64 hash;
	RowFailure *failure;
} Latest;

void
weir_failures_init(Failures *failures)
{
	*failures = (Failures){
		AllocSetContextCreate(CurrentMemoryContext, "weir failures", ALLOCSET_START_SMALL_SIZES)};
}

void
weir_failures_reset(Failures *failures)
{
	MemoryContextReset(failures->context);
	failures->latest = NULL;
	failures->all = NIL;
}

static uint64
hash_row(int node, const Jsonb *row)
{
	return hash_bytes_extended((const unsigned char *) row, (int) VARSIZE(row), node);
}

static char *
copy_or_null(const char *string)
{
	return string ? pstrdup(string) : NULL;
}

void
weir_failures_add(Failures *failures, int node, const Jsonb *row, const ErrorData *error,
				  RetryKit *kit)
{
	MemoryContext caller = MemoryContextSwitchTo(failures->context);
	HASHCTL control = {
		.keysize = sizeof(uint64), .entrysize = sizeof(Latest), .hcxt = failures->context};
	RowFailure *failure = palloc0(sizeof(RowFailure));
	uint64 hash = hash_row(node, row);
	Latest *latest;
	bool found;

	failure->row = memcpy(palloc(VARSIZE(row)), row, VARSIZE(row));
	failure->error = (ErrorData){.elevel = ERROR,
								 .output_to_server = true,
								 .sqlerrcode = error->sqlerrcode,
								 .message = pstrdup(error->message),
								 .filename = copy_or_null(error->filename)};
	failure->kit = kit;
	failures->all = lappend(failures->all, failure);

	if (failures->latest == NULL)
		failures->latest =
			hash_create("weir failed rows", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	latest = hash_search(failures->latest, &hash, HASH_ENTER, &found);
	failure->earlier = found ? latest->failure : NULL;
	latest->failure = failure;
	MemoryContextSwitchTo(caller);
}

void
weir_failures_withdraw(Failures *failures, int node, const Jsonb *row)
{
	uint64 hash = hash_row(node, row);
	Latest *latest =
		failures->latest ? hash_search(failures->latest, &hash, HASH_FIND, NULL) : NULL;
	RowFailure *failure = latest ? latest->failure : NULL;

	if (failure == NULL || VARSIZE(failure->row) != VARSIZE(row) ||
		memcmp(failure->row, row, VARSIZE(row)) != 0)
		return;
	failure->withdrawn = true;
	latest->failure = failure->earlier;
}
