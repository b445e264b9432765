/* SIGHUP: reads the settings again, and applies what has changed.
 *
 * Everything new is first tried without touching what is served. It is then applied by a client of
 * the runtime's own socket, so it takes the same turns and checks as an admin's change. */
#pragma once

#include "service/service.h"

#include <jansson.h>

struct service;

struct reloader {
    struct settings_reader reader;
    bool is_wanted;
    bool is_running;

    /* {model: {"digest": ..., "options": ...}} as last applied; the running task's, if any. */
    json_t *applied;
};

/* For the control thread, when none is running and the models named at start are there. */
void reload_start(struct service *service);
