/*
 * simd.h
 *		Loops that use the processor's vector instructions.
 */
#ifndef WEIR_SHARED_SIMD_H
#define WEIR_SHARED_SIMD_H

/*
 * Marks a loop that is also compiled for AVX2; the loader picks what the
 * processor has.  Clang 14 hides such a function from other files.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && __has_attribute(target_clones) &&                 \
	!defined(__clang__)
#define WEIR_SIMD __attribute__((target_clones("avx2", "default")))
#else
#define WEIR_SIMD
#endif

#endif
