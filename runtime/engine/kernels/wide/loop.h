/* For plain loops that the compiler turns into each instruction set's vectors. */
#pragma once

#include "engine/kernels/vector.h"

/* Before a loop in which no iteration reads what another writes. */
#if defined(__clang__)
#define VECTORIZED _Pragma("clang loop vectorize(assume_safety)")
#else
#define VECTORIZED _Pragma("omp simd")
#endif
