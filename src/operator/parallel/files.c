/*
 * files.c
 *		The temporary files of a deal.
 *
 * They live for milliseconds, so they seldom get further than the kernel's cache.
 */
#include "postgres.h"

#include <fcntl.h>

#include "utils/resowner.h"

#include "operator/parallel/deal.h"

#define NAME_BYTES 32

static char *
file_name(char *name, const Deal *deal, int share)
{
	snprintf(name, NAME_BYTES, "deal%d_%d", deal->number, share - WEIR_PARCELS);
	return name;
}

/* Rows may be emitted under a resource owner that ends sooner. */
static BufFile *
get_file(const Deal *deal, int share, bool create)
{
	FileSet *files = unconstify(FileSet *, &deal->files);
	ResourceOwner owner = CurrentResourceOwner;
	char name[NAME_BYTES];
	BufFile *file;

	CurrentResourceOwner = TopTransactionResourceOwner;
	file_name(name, deal, share);
	file = create ? BufFileCreateFileSet(files, name)
				  : BufFileOpenFileSet(files, name, O_RDONLY, false);
	CurrentResourceOwner = owner;
	return file;
}

BufFile *
weir_deal_create(const Deal *deal, int share)
{
	return get_file(deal, share, true);
}

BufFile *
weir_deal_open(const Deal *deal, int share)
{
	return get_file(deal, share, false);
}

void
weir_deal_delete(const Deal *deal)
{
	char name[NAME_BYTES];

	for (int share = WEIR_PARCELS; share < deal->nshares; share++)
		BufFileDeleteFileSet(unconstify(FileSet *, &deal->files), file_name(name, deal, share),
							 true);
}

void
weir_deal_write(BufFile *file, DealRecord record, const StringInfoData *body)
{
	record.len = body->len;
	BufFileWrite(file, &record, sizeof(record));
	BufFileWrite(file, body->data, body->len);
}

static void
refuse_short_file(void)
{
	ereport(ERROR, errcode(ERRCODE_IO_ERROR),
			errmsg("a temporary file of a parallel step ends too early"));
}

DealRecord
weir_deal_next(BufFile *file)
{
	DealRecord record;

	if (BufFileRead(file, &record, sizeof(record)) != sizeof(record))
		refuse_short_file();
	return record;
}

StringInfoData
weir_deal_body(BufFile *file, const DealRecord *record)
{
	StringInfoData body = {palloc(record->len), record->len, record->len};

	if (BufFileRead(file, body.data, body.len) != (size_t) body.len)
		refuse_short_file();
	return body;
}

void
weir_deal_skip(BufFile *file, const DealRecord *record)
{
	if (BufFileSeek(file, 0, record->len, SEEK_CUR) != 0)
		refuse_short_file();
}
