/* For plain test programs, since Criterion does not run under ThreadSanitizer. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

_Noreturn static inline void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
