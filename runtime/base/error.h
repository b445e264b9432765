/* Functions return 0 or a negative errno value, and say why in a caller's struct error. */
#pragma once

#include <errno.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct error {
    char message[2048];
};

/* None of these allocates, so a worker can fail a request. `error` can be NULL. */
PRINTF_LIKE(2) __attribute__((cold)) void error_set(struct error *error, const char *format, ...);
PRINTF_LIKE(2)
__attribute__((cold)) void error_prefix(struct error *error, const char *format, ...);
PRINTF_LIKE(2)
__attribute__((cold)) void error_append(struct error *error, const char *format, ...);
PRINTF_LIKE(3)
__attribute__((cold)) void error_set_system(struct error *error, int code, const char *format, ...);

/* Macros, so that the compiler and the analyser see which code is returned. */

/* return fail(error, -EINVAL, "axis %d is outside rank %d", axis, rank); */
#define fail(error, code, ...) (error_set(error, __VA_ARGS__), (code))

/* Puts "context: " before the message of a failed call. */
#define fail_within(error, code, ...) (error_prefix(error, __VA_ARGS__), (code))

/* Puts ": " and the system's words for `code` after the message. `code` must be a variable. */
#define fail_system(error, code, ...) (error_set_system(error, code, __VA_ARGS__), (code))

#define fail_memory(error) fail(error, -ENOMEM, "out of memory")

/* The last system call's failure as a negative value, never 0. */
static inline int system_error(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}
