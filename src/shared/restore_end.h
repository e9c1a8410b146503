/*
 * restore_end.h
 *		Until when a script that restores a dump counts as under way in this database.
 */
#ifndef WEIR_SHARED_RESTORE_END_H
#define WEIR_SHARED_RESTORE_END_H

#include "datatype/timestamp.h"

extern void weir_shared_set_restore_end(TimestampTz end);
extern bool weir_shared_restore_is_on(void);

#endif
