/*
 * replication.h
 *		Keeps logical replication away from what only Weir may write.
 */
#ifndef WEIR_DDL_REPLICATION_H
#define WEIR_DDL_REPLICATION_H

#include "nodes/nodes.h"

/* Call after any utility statement, in a database where Weir is then installed. */
extern void weir_replication_after_utility(Node *stmt);

/* Takes Weir's own tables and all continuous views out of this database's subscriptions. */
extern void weir_replication_unsubscribe(void);

extern void weir_replication_install_hook(void);

#endif
