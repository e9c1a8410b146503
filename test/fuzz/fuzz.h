/*
 * fuzz.h
 *		Targets for libFuzzer, which run within a backend.
 *
 * A target may raise any error that has a SQLSTATE of its own.  An internal
 * error, a warning, a crash or a sanitizer's report is a finding.
 */
#ifndef WEIR_FUZZ_H
#define WEIR_FUZZ_H

#include "shared/slice.h"

#define REQUIRE(condition) ((condition) ? (void) 0 : fuzz_fail(#condition))

extern void fuzz_fail(const char *what) __attribute__((noreturn));

/* Adds an input to the corpus. */
extern void fuzz_seed(Slice input);

extern void fuzz_keywords(Slice input);
extern void fuzz_keywords_prepare(void);
extern void fuzz_pattern(Slice input);
extern void fuzz_pattern_prepare(void);

extern void fuzz_batch(Slice input);
extern void fuzz_batch_prepare(void);
extern void fuzz_row(Slice input);
extern void fuzz_row_prepare(void);
extern void fuzz_journal(Slice input);
extern void fuzz_journal_prepare(void);
extern void fuzz_block(Slice input);
extern void fuzz_packing(Slice input);
extern void fuzz_packing_prepare(void);
extern void fuzz_node(Slice input);

#endif
