/*
 * adopt.h
 *		Lets a view that is computed anew take over the rows that its table already has.
 */
#ifndef WEIR_OUTPUT_ADOPT_H
#define WEIR_OUTPUT_ADOPT_H

#include "output/apply.h"

typedef struct Adoption Adoption;

/* Lives in the current context, which must last through the step. */
extern Adoption *weir_adoption_begin(Applier *applier, const ViewProgress *progress);
extern void weir_adoption_push(Adoption *adoption, const Batch *batch);

/* Applies the difference between the table and all that was pushed, but for a last flush. */
extern void weir_adoption_finish(Adoption *adoption);

/*
 * Returns the rows that lie beyond what was kept from before a rebuild.  The
 * others are rejected as late, unless the table has had them before.
 */
extern const Batch *weir_adoption_admit(const Batch *batch, ViewProgress *progress, bool repeated);

#endif
