/* For plain loops that the compiler turns into each instruction set's vectors. */
#pragma once

#include "engine/kernels/vector.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)

/* Before a loop in which no iteration reads what another writes; or nothing but the listed
 * integers, which it reduces with +, |, min or max. */
#if defined(__clang__)
#define VECTORIZED PRAGMA(clang loop vectorize(assume_safety))
#define VECTORIZED_INTO(operation, ...) VECTORIZED
#else
#define VECTORIZED PRAGMA(omp simd)
#define VECTORIZED_INTO(operation, ...) PRAGMA(omp simd reduction(operation : __VA_ARGS__))
#endif
