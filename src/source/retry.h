/*
 * retry.h
 *		Offers the rejects of a stream's sources, or a table's, to it again.
 */
#ifndef WEIR_SOURCE_RETRY_H
#define WEIR_SOURCE_RETRY_H

#include "catalog/rejects.h"

/* The first byte of a source's route says what its rejects hold. */
#define ROUTE_JSON 'j'	 /* the event is the object; see payload.c */
#define ROUTE_ROW 'r'	 /* see rows.c */
#define ROUTE_LINE 'l'	 /* see file.c */
#define ROUTE_UPSERT 'u' /* see kafka/mirror.c */

/* In the caller's transaction.  Raises 42501 unless it owns the stream or one of its sources. */
extern RetryCounts weir_sources_retry(Oid stream);

#endif
