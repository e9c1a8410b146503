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

/*
 * For a loop whose body is no more work than counting its turns.  Clang unrolls those unasked.
 * Count with a Size: under -fwrapv, an int is widened anew for each item.
 */
#ifdef __clang__
#define WEIR_UNROLLED
#else
#define WEIR_UNROLLED _Pragma("GCC unroll 4")
#endif

#endif
