/* Reaching the runtime, through the public library like any other client. */
#pragma once

#include "cli/command.h"

#include <jansson.h>
#include <ringside/admin.h>

/* --socket and --timeout */
extern const struct option_spec connection_flags[];

/* As the library takes it: negative for no limit. */
int connection_timeout(const struct arguments *arguments, int64_t *nanoseconds,
                       struct error *error);

int connect_runtime(const struct arguments *arguments, ringside_client **client,
                    struct error *error);

/* Passes a library call's result on, with its message. */
int library_result(int status, struct error *error);

int parse_report(const char *text, json_t **report, struct error *error);

/* The report of one model, or of the runtime if `model` is NULL. */
int fetch_report(ringside_client *client, const char *model, json_t **report, struct error *error);

/* Connects, runs `work` and disconnects. */
int with_runtime(const struct arguments *arguments,
                 int (*work)(ringside_client *client, const struct arguments *arguments,
                             struct error *error),
                 struct error *error);
