/* For plain test programs, since Criterion does not run under ThreadSanitizer. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline void check_at(int holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

#define CHECK(condition) check_at(!!(condition), #condition, __FILE__, __LINE__)
