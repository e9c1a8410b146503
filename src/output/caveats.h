/*
 * caveats.h
 *		Tells the owner of a partitioned view where it differs from one that is not.
 */
#ifndef WEIR_OUTPUT_CAVEATS_H
#define WEIR_OUTPUT_CAVEATS_H

#include "catalog/view.h"
#include "operator/node.h"

/* For a new definition of any view.  It also refuses what cannot be done. */
extern void weir_caveats_check(const ViewDefinition *view, const ViewPlan *plan);

/* For any table that has been given a trigger on DELETE. */
extern void weir_caveats_of_trigger(Oid relid);

/* For a publication that has been made or changed. */
extern void weir_caveats_of_publication(Oid publication);

#endif
