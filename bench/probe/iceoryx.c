/* iceoryx with both sides polling: a publisher and a subscriber each way. */
#include "contender.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>

struct topic {
    iox_pub_storage_t publisher_storage;
    iox_sub_storage_t subscriber_storage;
    iox_pub_t publisher;
    iox_sub_t subscriber;
};

static struct topic requests, responses;
static _Atomic bool is_leaving;
static _Atomic bool is_echoing;

static void open_topic(struct topic *topic, const char *name)
{
    iox_pub_options_t publishing;
    iox_pub_options_init(&publishing);
    topic->publisher = iox_pub_init(&topic->publisher_storage, "bench", "echo", name, &publishing);

    iox_sub_options_t subscribing;
    iox_sub_options_init(&subscribing);
    topic->subscriber =
        iox_sub_init(&topic->subscriber_storage, "bench", "echo", name, &subscribing);
    while (!iox_pub_has_subscribers(topic->publisher))
        usleep(1000);
}

static bool publish(struct topic *topic, const void *bytes)
{
    void *chunk;
    if (iox_pub_loan_chunk(topic->publisher, &chunk, ECHO_BYTES) != AllocationResult_SUCCESS)
        return false;
    memcpy(chunk, bytes, ECHO_BYTES);
    iox_pub_publish_chunk(topic->publisher, chunk);
    return true;
}

/* NULL once the echo has ended. */
static const void *take(struct topic *topic)
{
    const void *chunk;
    while (iox_sub_take_chunk(topic->subscriber, &chunk) != ChunkReceiveResult_SUCCESS)
        if (is_leaving)
            return NULL;
    return chunk;
}

static void *echo(void *unused)
{
    for (const void *chunk; (chunk = take(&requests)) && publish(&responses, chunk);)
        iox_sub_release_chunk(requests.subscriber, chunk);
    is_leaving = true;
    is_echoing = false;
    return unused;
}

/* iceoryx unmaps its memory at exit, which the echo must not be polling then. */
static void stop_echo(void)
{
    is_leaving = true;
    while (is_echoing)
        usleep(1000);
}

static int open_iceoryx(struct job *job, struct error *error)
{
    iox_set_loglevel(Iceoryx_LogLevel_Error);
    iox_runtime_init("ringside-bench");
    open_topic(&requests, "request");
    open_topic(&responses, "response");
    int status = echo_start(job, echo, error);
    is_echoing = status == 0;
    atexit(stop_echo);
    return status;
}

static int call_iceoryx(struct job *job, size_t index, struct error *error)
{
    const void *chunk =
        publish(&requests, tensor_value(&job->inputs, 0, index)) ? take(&responses) : NULL;
    if (!chunk)
        return fail(error, -ENOSPC, "iceoryx has no chunk to lend");
    memcpy(job->outputs.values[0], chunk, ECHO_BYTES);
    iox_sub_release_chunk(responses.subscriber, chunk);
    return 0;
}

const struct contender iceoryx_contender = {"iceoryx", open_iceoryx, call_iceoryx, NULL};
