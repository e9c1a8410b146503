/*
 * layout.h
 *		How the stored columns of a log relate to those of its relation.
 */
#ifndef WEIR_LOG_LAYOUT_H
#define WEIR_LOG_LAYOUT_H

#include "batch/sieve.h"
#include "catalog/stream.h"
#include "log/stored.h"

typedef struct LogLayout
{
	int64 log;
	Oid relid;
	bool restored;
	const StreamOptions *options; /* NULL for a feed */

	TupleDesc desc;		 /* of the stored columns, some of which may be dropped */
	AttrNumber *attnums; /* by stored column; InvalidAttrNumber for a dropped one */
	bytea **defaults;	 /* as in LogInfo */
} LogLayout;

/* These are cached, and valid until the transaction ends.  The caller has locked the relation. */
extern const LogLayout *weir_layout_of_log(int64 log);
extern const LogLayout *weir_layout_of_stream(Oid relid);

/* The stored column of one of the relation's attributes, or -1 for InvalidAttrNumber. */
extern int weir_layout_column(const LogLayout *layout, AttrNumber attnum);

/* Makes a batch of the stored columns the rows of stored. */
extern void weir_layout_encode(const LogLayout *layout, const Batch *batch, StoredBatch *stored);

/*
 * Column i of the result is the stored column columns[i], or NULLs if that is
 * negative.  data is that of stored.  An entry has its arrival and positions.
 */
extern Batch *weir_layout_decode(const LogLayout *layout, const StoredBatch *stored, Slice data,
								 TupleDesc desc, const int *columns);

/* The same for the rows that pass a sieve.  The batch's events say which they are. */
extern Batch *weir_layout_decode_sifted(const LogLayout *layout, const StoredBatch *stored,
										Slice data, TupleDesc desc, const int *columns,
										const RowSieve *sieve);

/* A batch of the stored columns: all of them, or only the time and the timeline. */
extern Batch *weir_layout_decode_all(const LogLayout *layout, const StoredBatch *stored,
									 Slice data);
extern Batch *weir_layout_decode_times(const LogLayout *layout, const StoredBatch *stored,
									   Slice data);

#endif
