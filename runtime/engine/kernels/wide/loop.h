/* For plain loops that the compiler turns into each instruction set's vectors. */
#pragma once

#include "engine/kernels/vector.h"

/* Before a loop in which no iteration reads what another writes. */
#define VECTORIZED _Pragma("omp simd")
