/*
 * worker.h
 *		Tells Weir's own processes from sessions.
 */
#ifndef WEIR_SHARED_WORKER_H
#define WEIR_SHARED_WORKER_H

#include "postmaster/bgworker.h"

static inline bool
weir_am_worker(void)
{
	return MyBgworkerEntry != NULL && strcmp(MyBgworkerEntry->bgw_library_name, "weir") == 0;
}

#endif
