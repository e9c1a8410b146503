/*
 * map.h
 *		What the map operator offers beside its methods.
 */
#ifndef WEIR_OPERATOR_MAP_H
#define WEIR_OPERATOR_MAP_H

#include "batch/sieve.h"
#include "operator/operator.h"

/*
 * The first filter of a map that is its input's only reader, or NULL if it has none that is fit
 * for a sieve.  From now on the map leaves out that filter for batches that have been sifted.
 */
extern const RowSieve *weir_map_sieve(WeirOp *op);

#endif
