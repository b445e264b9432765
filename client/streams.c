/* The calls about streams. Each sends a name and gets one number back. */
#include "client/connection.h"

#include "shm/clock.h"

#include <ringside/admin.h>

#define FIRST_PAUSE (50 * MICROSECOND)
#define LONGEST_PAUSE (2 * MILLISECOND)

/* Past the timeout, so that a wait of 0 still gets to look once. */
#define LAST_REPLY_TIME (100 * MILLISECOND)

static int call_stream(ringside_client *client, enum call call, const char *stream,
                       const char *const *options, int64_t deadline, uint64_t *number)
{
    if (!stream && call != CALL_IN_FLIGHT)
        return failure_null("stream");
    struct message request = {0};
    struct message reply;
    message_put_text(&request, stream);
    message_put_texts(&request, options);
    int status = client_call_by(client, call, &request, &reply, NULL, deadline);
    if (status < 0)
        return status;
    *number = message_number(&reply);
    return reply_finish(&reply);
}

static int call_for_index(ringside_client *client, enum call call, const char *stream,
                          const char *const *options, uint32_t *index)
{
    uint64_t number = 0;
    int status = call_stream(client, call, stream, options, NEVER, &number);
    if (status == 0 && index)
        *index = (uint32_t)number;
    return status;
}

int ringside_create_stream(ringside_client *client, const char *stream, const char *const *options,
                           uint32_t *index)
{
    return call_for_index(client, CALL_CREATE_STREAM, stream, options, index);
}

int ringside_set_default_stream(ringside_client *client, const char *stream)
{
    return call_for_index(client, CALL_DEFAULT_STREAM, stream, NULL, NULL);
}

int ringside_stop_stream(ringside_client *client, const char *stream)
{
    return call_for_index(client, CALL_STOP_STREAM, stream, NULL, NULL);
}

int ringside_find_stream(ringside_client *client, const char *stream, uint32_t *index)
{
    return call_for_index(client, CALL_FIND_STREAM, stream, NULL, index);
}

int ringside_stream_in_flight(ringside_client *client, const char *stream, size_t *count)
{
    uint64_t number = 0;
    int status = count ? call_stream(client, CALL_IN_FLIGHT, stream, NULL, NEVER, &number)
                       : failure_null("count");
    if (status == 0)
        *count = number;
    return status;
}

/* By asking again, so that neither the workers nor the client's other threads pay for the wait. */
int ringside_wait_stream_empty(ringside_client *client, const char *stream, int64_t timeout_ns)
{
    int64_t deadline = clock_after(clock_now(), timeout_ns);
    for (int64_t pause = FIRST_PAUSE;; pause = pause < LONGEST_PAUSE ? 2 * pause : pause) {
        uint64_t count = 0;
        int64_t give_up = clock_after(deadline, LAST_REPLY_TIME);
        int status = call_stream(client, CALL_IN_FLIGHT, stream, NULL, give_up, &count);
        if (status < 0 || count == 0)
            return status;
        int64_t left = deadline - clock_now();
        if (left <= 0)
            return failure(-ETIMEDOUT, "the wait timed out with %zu requests in flight",
                           (size_t)count);
        clock_sleep(left < pause ? left : pause);
    }
}
