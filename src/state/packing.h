/*
 * packing.h
 *		Compresses the long values of a run, such as the nodes of lists.
 *
 * Each value is packed by itself, so a lookup unpacks only what it has found, and a merge
 * copies it as it is.  A packed value is the plain one's length, in four bytes, and an LZ4 block.
 */
#ifndef WEIR_STATE_PACKING_H
#define WEIR_STATE_PACKING_H

#include "state/record.h"

/* Shorter values gain too little. */
#define WEIR_PACKED_LEAST_BYTES 512

/* All zeros is a new one.  It allocates in the current context. */
typedef struct Packer
{
	struct varlena *last; /* holds the last packed value, or is NULL */
	int failures;		  /* since the last value that was worth packing */
} Packer;

/* The record with its value packed if that pays, valid until the next call. */
extern Record weir_packer_pack(Packer *packer, const Record *record);

/* An aligned copy of the plain value, in the current context. */
extern Slice weir_record_copy_value(const Record *record);

extern int weir_record_unpacked_len(const Record *record);

/* The length of the plain value. */
static inline int
weir_record_value_len(const Record *record)
{
	return record->packed ? weir_record_unpacked_len(record) : record->value.len;
}

#endif
