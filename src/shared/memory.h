/*
 * memory.h
 *		The shared memory that holds the state of views, and how much state fits in it.
 */
#ifndef WEIR_SHARED_MEMORY_H
#define WEIR_SHARED_MEMORY_H

#include "utils/dsa.h"

extern void weir_memory_request(void);
extern void weir_memory_init(void);

/* Mapped for the life of the process.  For dsa_get_address() and dsa_free(). */
extern dsa_area *weir_memory_area(void);

/* Succeeds beyond the limit too, if the system has the memory.  flags are DSA's. */
extern dsa_pointer weir_memory_allocate(Size bytes, int flags);

/* Adds to the bytes that stores have asked for, and returns the new total. */
extern int64 weir_memory_count(int64 change_bytes);

/*
 * The total that stores should keep to.  Once they are past it by one part in
 * WEIR_MEMORY_LEEWAY, the mapped memory reaches weir.state_memory, or runs out.
 */
#define WEIR_MEMORY_LEEWAY 16
extern int64 weir_memory_limit(void);

/* How often the area has had to grow well past weir.state_memory. */
extern uint32 weir_memory_overgrowths(void);

#endif
