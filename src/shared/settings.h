/*
 * settings.h
 *		The values of Weir's configuration parameters.
 */
#ifndef WEIR_SHARED_SETTINGS_H
#define WEIR_SHARED_SETTINGS_H

extern PGDLLEXPORT int weir_workers;
extern PGDLLEXPORT int weir_state_memory_kb;
extern PGDLLEXPORT int weir_gather_delay_ms;
extern PGDLLEXPORT int weir_reject_retention_s;
extern PGDLLEXPORT int weir_max_recursion_depth;
extern PGDLLEXPORT int weir_max_recursion_size_kb;
extern PGDLLEXPORT bool weir_compress_log;
extern PGDLLEXPORT bool weir_vectorize;
extern PGDLLEXPORT bool weir_keywords;
extern PGDLLEXPORT bool weir_debug_parallel;

extern void weir_settings_define(void);

#endif
