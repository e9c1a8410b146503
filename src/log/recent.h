/*
 * recent.h
 *		The bytes of the entries that a worker has read lately, for other views of their log.
 */
#ifndef WEIR_LOG_RECENT_H
#define WEIR_LOG_RECENT_H

#include "log/stored.h"

/*
 * The same as weir_stored_bytes(stored->data), but the bytes may be shared, and last no longer
 * than the transaction.  Sets stored->verified if they are known to match their checksum.
 */
extern Slice weir_recent_bytes(StoredBatch *stored);

/* Frees what has not been read for some time. */
extern void weir_recent_age(void);

#endif
