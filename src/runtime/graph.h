/*
 * graph.h
 *		How a database's views are connected.
 */
#ifndef WEIR_RUNTIME_GRAPH_H
#define WEIR_RUNTIME_GRAPH_H

#include "catalog/progress.h"

typedef struct ViewLinks
{
	Oid group; /* the same for views that step together; InvalidOid for one that steps alone */
	int rank;  /* above that of each view that it reads */
	bool has_readers;
	bool feeds_merge; /* beyond its group, some view takes its changes together with others */
} ViewLinks;

typedef struct GraphView
{
	ViewProgress *progress; /* all zero but for relid if it has none yet */
	Oid *upstream;			/* by input, the view that it is, or InvalidOid */
	ViewLinks links;
} GraphView;

/* A GraphView for each whole view, by OID.  A half-restored one is left out. */
extern List *weir_graph_read(void);

#endif
