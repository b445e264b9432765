/* Compares today's definitions with numbers that a release has made permanent. */
#pragma once

#include <criterion/criterion.h>
#include <stddef.h>

#define PIN(expression, released)                                                                  \
    cr_expect((expression) == (released), "%s is no longer %s", #expression, #released)

#define PIN_TYPE(expression, ...)                                                                  \
    cr_expect(__builtin_types_compatible_p(__typeof__(expression), __VA_ARGS__),                   \
              "%s is no longer %s", #expression, #__VA_ARGS__)

#define PIN_FIELD(owner, offset, type, field)                                                      \
    do {                                                                                           \
        PIN(offsetof(owner, field), offset);                                                       \
        PIN_TYPE(&((owner *)0)->field, __typeof__(type) *);                                        \
    } while (0)
