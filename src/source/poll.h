/*
 * poll.h
 *		Sources that read a relation: by a cursor in poll.c, and as a file in file.c.
 */
#ifndef WEIR_SOURCE_POLL_H
#define WEIR_SOURCE_POLL_H

#include "utils/relcache.h"

#include "catalog/rejects.h"
#include "source/definition.h"

/* These check that the current user can read the relation in this way, and complete the source. */
extern void weir_poll_prepare(Source *source, Relation relation);
extern void weir_file_prepare(const Source *source, Relation relation);

/* Parses rejected lines again, by the table's columns and options as they are now. */
extern void weir_file_retry(Source *source, const StoredReject *rejects, int count);

#endif
