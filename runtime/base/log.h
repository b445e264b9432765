/* One line an event on standard error, with control characters escaped. Workers never log. */
#pragma once

#include "base/error.h"

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
PRINTF_LIKE(1) void log_error(const char *format, ...);
