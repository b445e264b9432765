#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/monitor/activity.h"
#include "cli/monitor/screen.h"
#include "cli/monitor/totals.h"
#include "cli/output.h"
#include "client/connection.h"
#include "shm/clock.h"

#include <stdlib.h>
#include <unistd.h>

#define SHORTEST_INTERVAL (10 * MILLISECOND)

/* Signals wait while the screen is ours, so a stalled runtime must not hold the terminal long. */
#define LIVE_TIMEOUT (5 * SECOND)

static const struct option_spec top_flags[] = {
    {"interval", "TIME", "what the rates and percentiles cover (1s)", false},
    {"once", NULL, "print one frame, as when the output is no terminal", false},
    {0},
};

/* Replaces `*report` with the next one. */
static int advance(ringside_client *client, json_t **report, struct error *error)
{
    json_t *next;
    int status = fetch_totals(client, &next, error);
    if (status < 0)
        return status;
    bool complete = add_activity(next, *report);
    json_decref(*report);
    *report = next;
    return complete ? 0 : fail_memory(error);
}

static int draw(const json_t *report, struct error *error)
{
    char *text = NULL;
    size_t size;
    FILE *frame = open_memstream(&text, &size);
    if (!frame)
        return fail_memory(error);
    int status = print_activity(frame, report, error);
    fputs("\nErrors and missed deadlines count from the start. q quits.\n", frame);
    if (fclose(frame) != 0)
        status = fail_memory(error);
    if (status == 0)
        screen_draw(text);
    free(text);
    return status;
}

static int watch(ringside_client *client, json_t **report, int64_t interval, struct error *error)
{
    struct screen screen;
    int status = screen_open(&screen, error);
    if (status < 0)
        return status;
    int64_t due = clock_after(clock_now(), interval);
    while (status == 0 && (status = draw(*report, error)) == 0 && screen_wait(&screen, due)) {
        if (clock_now() < due)
            continue;
        status = advance(client, report, error);
        due = clock_after(clock_now(), interval);
    }
    screen_close(&screen);
    return status;
}

static int print_once(ringside_client *client, const struct arguments *arguments, json_t **report,
                      int64_t interval, struct error *error)
{
    clock_sleep(interval);
    int status = advance(client, report, error);
    if (status < 0)
        return status;
    return flag_is_on(arguments, "json") ? print_json(json_incref(*report), error)
                                         : print_activity(stdout, *report, error);
}

static int top(const struct arguments *arguments, struct error *error)
{
    int64_t interval = SECOND;
    if (flag_duration(arguments, "interval", &interval, error) < 0)
        return WRONG_USAGE;
    if (interval < SHORTEST_INTERVAL)
        return fail(error, WRONG_USAGE, "--interval must be at least 10ms");
    bool is_live =
        isatty(STDOUT_FILENO) && !flag_is_on(arguments, "once") && !flag_is_on(arguments, "json");
    ringside_client *client;
    int status = connect_runtime(arguments, &client, error);
    if (status < 0)
        return status;
    if (is_live && !flag_value(arguments, "timeout"))
        client->timeout = LIVE_TIMEOUT;
    json_t *report = NULL;
    status = fetch_totals(client, &report, error);
    if (status == 0)
        status = is_live ? watch(client, &report, interval, error)
                         : print_once(client, arguments, &report, interval, error);
    json_decref(report);
    ringside_disconnect(client);
    return status;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch requests, latencies, streams and clients live",
    .details = "Percentiles are estimates, from buckets that double in width. MISSED counts\n"
               "requests that expired or finished late.",
    .flags = {top_flags, connection_flags},
    .run = top,
};
