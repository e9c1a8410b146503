/*
 * promises.h
 *		Assertions of what node.h and batch.h promise.  Without assertions they cost nothing.
 */
#ifndef WEIR_OPERATOR_PROMISES_H
#define WEIR_OPERATOR_PROMISES_H

#include "operator/node.h"

#ifdef USE_ASSERT_CHECKING
extern void weir_assert_node(const PlanNode *node);
extern void weir_assert_output(const PlanNode *node, const Batch *batch);
#else
#define weir_assert_node(node) ((void) 0)
#define weir_assert_output(node, batch) ((void) 0)
#endif

#endif
