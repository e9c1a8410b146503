/*
 * array.h
 *		Columns of type bigint[] in Weir's own tables.
 */
#ifndef WEIR_CATALOG_ARRAY_H
#define WEIR_CATALOG_ARRAY_H

extern Datum weir_array_make(const int64 *numbers, int count);

/* A copy of the elements, in the current context.  Raises an error if one is NULL. */
extern int64 *weir_array_read(Datum array, int *count);

#endif
