#include "base/log.h"

#include "base/text.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static atomic_ulong dropped_lines;

/* A full pipe costs log lines, not service. A line fits PIPE_BUF, so it is written whole. */
static bool write_if_room(const char *line, size_t length)
{
    struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&log, 1, 0) == 1 && write(STDERR_FILENO, line, length) > 0;
}

static void report_dropped_lines(void)
{
    unsigned long dropped = atomic_exchange(&dropped_lines, 0);
    if (!dropped)
        return;
    char line[96];
    int length = snprintf(line, sizeof line, "ringside: warning: %lu log lines dropped\n", dropped);
    if (!write_if_room(line, (size_t)length))
        atomic_fetch_add(&dropped_lines, dropped);
}

static void log_line(const char *level, const char *format, va_list arguments)
{
    char message[PIPE_BUF];
    char line[PIPE_BUF];
    vsnprintf(message, sizeof message, format, arguments);
    size_t length = (size_t)snprintf(line, sizeof line, "ringside: %s", level);
    length += text_escape(line + length, sizeof line - length - 1, message);
    line[length++] = '\n';
    report_dropped_lines();
    if (!write_if_room(line, length))
        atomic_fetch_add(&dropped_lines, 1);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("error: ", format, arguments);
    va_end(arguments);
}
