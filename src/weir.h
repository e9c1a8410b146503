/*
 * weir.h
 *		Settings, and the few notions that every layer shares.
 */
#ifndef WEIR_H
#define WEIR_H

/* Bytes that belong to somebody else.  data is NULL for "none". */
typedef struct Slice
{
	const char *data;
	int len;
} Slice;

#define WEIR_SLICE(pointer, length) ((Slice){(const char *) (pointer), (int) (length)})
#define WEIR_SLICE_OF(buffer) WEIR_SLICE((buffer)->data, (buffer)->len)

extern PGDLLEXPORT int weir_workers;
extern PGDLLEXPORT int weir_state_memory_kb;
extern PGDLLEXPORT int weir_reject_retention_s;
extern PGDLLEXPORT int weir_max_recursion_depth;
extern PGDLLEXPORT int weir_max_recursion_size_kb;
extern PGDLLEXPORT bool weir_vectorize;
extern PGDLLEXPORT bool weir_keywords;
extern PGDLLEXPORT bool weir_debug_parallel;

#endif
