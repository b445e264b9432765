#include "service/supervisor.h"

#include "base/log.h"
#include "base/text.h"
#include "shm/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RETRY_TIME (20 * MILLISECOND)
#define HAND_OVER_TRIES 1000
#define HEARTBEATS_IN_TIMEOUT 4

static int64_t number_from_environment(const char *name, int64_t fallback)
{
    const char *text = getenv(name);
    if (text)
        parse_integer(text, 0, INT64_MAX / MICROSECOND, &fallback, NULL);
    return fallback;
}

void supervisor_open(struct supervisor *supervisor)
{
    *supervisor = (struct supervisor){.socket = -1, .address.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !*path)
        return;
    size_t length = strlen(path);
    if ((*path == '/' || *path == '@') && length < sizeof supervisor->address.sun_path)
        supervisor->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (supervisor->socket < 0) {
        log_warning("cannot send notifications to NOTIFY_SOCKET=%s", path);
        return;
    }
    memcpy(supervisor->address.sun_path, path, length);
    if (*path == '@')
        *supervisor->address.sun_path = '\0';
    supervisor->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    if (number_from_environment("WATCHDOG_PID", getpid()) == getpid())
        supervisor->heartbeat_ns =
            number_from_environment("WATCHDOG_USEC", 0) * MICROSECOND / HEARTBEATS_IN_TIMEOUT;
}

void supervisor_close(struct supervisor *supervisor)
{
    if (supervisor->socket >= 0)
        close(supervisor->socket);
}

/* False if it is worth trying again. */
static bool notify(const struct supervisor *supervisor, const char *message)
{
    return sendto(supervisor->socket, message, strlen(message), MSG_NOSIGNAL,
                  (const struct sockaddr *)&supervisor->address, supervisor->address_size) >= 0 ||
           errno != EAGAIN;
}

static bool tell_state(const struct supervisor *supervisor, enum supervised_state state,
                       int64_t now)
{
    if (state != SUPERVISED_RELOADING)
        return notify(supervisor, state == SUPERVISED_READY ? "READY=1" : "STOPPING=1");
    char message[64];
    snprintf(message, sizeof message, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now / MICROSECOND);
    return notify(supervisor, message);
}

void supervisor_hand_over(struct supervisor *supervisor, pid_t successor)
{
    char message[32];
    snprintf(message, sizeof message, "MAINPID=%d", successor);
    /* If it is lost, the supervisor takes this process's exit for the end of the service. */
    for (int tries = 0; supervisor->socket >= 0 && tries < HAND_OVER_TRIES; tries++) {
        if (notify(supervisor, message))
            break;
        clock_sleep(MILLISECOND);
    }
    supervisor_close(supervisor);
    supervisor->socket = -1;
}

int64_t supervisor_mind(struct supervisor *supervisor, enum supervised_state state, int64_t now)
{
    if (supervisor->socket < 0)
        return NEVER;
    if (state != supervisor->told && !tell_state(supervisor, state, now))
        return now + RETRY_TIME;
    supervisor->told = state;
    if (supervisor->heartbeat_ns == 0)
        return NEVER;
    if (now >= supervisor->next_heartbeat) {
        bool is_done = supervisor->withholds_heartbeat || notify(supervisor, "WATCHDOG=1");
        supervisor->next_heartbeat =
            clock_after(now, is_done ? supervisor->heartbeat_ns : RETRY_TIME);
    }
    return supervisor->next_heartbeat;
}
