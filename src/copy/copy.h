/*
 * copy.h
 *		COPY FROM into a stream, without the executor's cost for each row.
 */
#ifndef WEIR_COPY_COPY_H
#define WEIR_COPY_COPY_H

#include "nodes/plannodes.h"
#include "tcop/cmdtag.h"
#include "utils/queryenvironment.h"

/*
 * Runs a COPY statement and returns true, or returns false, having at most
 * locked its relation, if the statement is for PostgreSQL to run or refuse.
 */
extern bool weir_copy_from(PlannedStmt *statement, const char *query, QueryEnvironment *environment,
						   QueryCompletion *completion);

#endif
