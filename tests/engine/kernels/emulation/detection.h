/* With -Demulate_avx512=true, the processor seems to have every part of AVX-512. */
#pragma once

#define __builtin_cpu_supports(feature)                                                            \
    (!__builtin_strncmp(feature, "avx512", 6) || __builtin_cpu_supports(feature))
