#include "cli/connection.h"

#include "shm/clock.h"

#include <stdlib.h>

const struct option_spec connection_flags[] = {
    {"socket", "PATH", "the runtime's socket", false},
    {"timeout", "TIME", "how long to wait for the runtime (60s; 0: no limit)", false},
    {0},
};

int library_result(int status, struct error *error)
{
    return status < 0 ? fail(error, status, "%s", ringside_last_error()) : 0;
}

int connection_timeout(const struct arguments *arguments, int64_t *nanoseconds, struct error *error)
{
    *nanoseconds = 60 * SECOND;
    int status = flag_duration(arguments, "timeout", nanoseconds, error);
    if (*nanoseconds == 0)
        *nanoseconds = -1;
    return status;
}

int connect_runtime(const struct arguments *arguments, ringside_client **client,
                    struct error *error)
{
    ringside_client_options options = {.size = sizeof options};
    int status = connection_timeout(arguments, &options.timeout_ns, error);
    if (status < 0)
        return status;
    return library_result(ringside_connect(flag_value(arguments, "socket"), &options, client),
                          error);
}

int parse_report(const char *text, json_t **report, struct error *error)
{
    json_error_t cause = {0};
    *report = json_loads(text, 0, &cause);
    return *report ? 0 : fail(error, -EPROTO, "cannot read the runtime's report: %s", cause.text);
}

int fetch_report(ringside_client *client, const char *model, json_t **report, struct error *error)
{
    char *text;
    int status = model ? ringside_describe(client, model, &text) : ringside_list(client, &text);
    if (status < 0)
        return library_result(status, error);
    status = parse_report(text, report, error);
    free(text);
    return status;
}

int with_runtime(const struct arguments *arguments,
                 int (*work)(ringside_client *client, const struct arguments *arguments,
                             struct error *error),
                 struct error *error)
{
    ringside_client *client;
    int status = connect_runtime(arguments, &client, error);
    if (status < 0)
        return status;
    status = work(client, arguments, error);
    ringside_disconnect(client);
    return status;
}
