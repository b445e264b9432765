#include "embedded/exec/route.h"

#include "client/connection.h"
#include "embedded/exec/table.h"
#include "shm/clock.h"
#include "shm/tensor.h"

#include <stdlib.h>
#include <string.h>

#define CALL_TIMEOUT (5 * SECOND)

/* For a runtime that is starting, or that alone has the weights. */
#define PATIENCE_FOR_RUNTIME (30 * SECOND)
#define POLL_INTERVAL (5 * MILLISECOND)

/* While the engine stands in, attempts to reach the runtime take little of the program's time. */
#define RETRY_INTERVAL (250 * MILLISECOND)
#define IDLE_TIME_PER_RETRY 20

/* Each makes room or finds a runtime again. */
#define MAX_ATTEMPTS 32

/* Room for both a wide and a tall input can be far more than either needs. */
#define MAX_SPARE_FACTOR 8
#define MIN_GUESSED_BYTES ((size_t)64 << 10)

static void free_tensors(ringside_tensor *tensors, size_t count)
{
    for (size_t i = 0; tensors && i < count; i++)
        free((char *)tensors[i].name);
    free(tensors);
}

/* The copies share the names. */
static ringside_tensor *copy_tensors(const ringside_tensor *tensors, size_t count)
{
    ringside_tensor *copies = calloc(count + 1, sizeof *copies);
    return copies ? memcpy(copies, tensors, count * sizeof *copies) : NULL;
}

static ringside_tensor *keep_tensors(const ringside_tensor *tensors, size_t count)
{
    ringside_tensor *copies = copy_tensors(tensors, count);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i].name = strdup(tensors[i].name);
        if (!copies[i].name) {
            free_tensors(copies, i);
            return NULL;
        }
    }
    return copies;
}

static int learn_signature(struct route *route)
{
    ringside_channel *channel;
    int status = embedded_open(route->model, NULL, &channel);
    if (status < 0)
        return status;
    const ringside_tensor *inputs = ringside_describe_inputs(channel, &route->input_count);
    const ringside_tensor *outputs = ringside_describe_outputs(channel, &route->output_count);
    route->inputs = keep_tensors(inputs, route->input_count);
    route->outputs = keep_tensors(outputs, route->output_count);
    /* The only state of a plain file. Ours would not give the sequence that its seed stands for. */
    bool has_generator = ringside_state_size(channel) > 0;
    ringside_close(channel);
    if (has_generator)
        return failure_literal(-ENOTSUP, "it draws random numbers");
    return route->inputs && route->outputs ? 0 : failure_memory();
}

int route_create(const char *path, const ringside_const_buffer *contents, struct route **route_out)
{
    /* The real library sets no limit on a run, so neither do we. */
    static const char *const options[] = {"backend=native", "run-limit=0", NULL};
    struct route *route = calloc(1, sizeof *route);
    if (!route)
        return failure_memory();
    route->label = strdup(path);
    int status =
        route->label ? embedded_load(path, contents, options, &route->model) : failure_memory();
    if (status == 0)
        status = learn_signature(route);
    if (status < 0)
        route_destroy(route);
    else
        *route_out = route;
    return status;
}

static void close_channel(struct lane *lane)
{
    ringside_close(lane->channel);
    ringside_disconnect(lane->client);
    lane->channel = NULL;
    lane->client = NULL;
}

static void lane_destroy(struct lane *lane)
{
    close_channel(lane);
    free(lane->given);
    free(lane->inputs);
    free(lane->outputs);
    free(lane);
}

void route_destroy(struct route *route)
{
    if (!route)
        return;
    for (struct lane *lane = route->lanes, *next; lane; lane = next) {
        next = lane->next;
        lane_destroy(lane);
    }
    embedded_release(route->model);
    free_tensors(route->inputs, route->input_count);
    free_tensors(route->outputs, route->output_count);
    free(route->served_name);
    free(route->label);
    free(route);
}

struct lane *route_take_lane(struct route *route)
{
    for (struct lane *lane = route->lanes; lane; lane = lane->next)
        if (!atomic_exchange_explicit(&lane->is_taken, true, memory_order_acquire))
            return lane;
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (struct lane){.next = route->lanes,
                          .route = route,
                          .is_taken = true,
                          .given = calloc(route->input_count + 1, sizeof *lane->given),
                          .inputs = copy_tensors(route->inputs, route->input_count),
                          .outputs = copy_tensors(route->outputs, route->output_count)};
    if (!lane->given || !lane->inputs || !lane->outputs) {
        lane_destroy(lane);
        return NULL;
    }
    for (size_t i = 0; i < route->input_count; i++)
        for (int axis = 0; axis < lane->inputs[i].shape.rank; axis++)
            if (lane->inputs[i].shape.dims[axis] == RINGSIDE_DYNAMIC)
                lane->inputs[i].shape.dims[axis] = 1;
    while (!atomic_compare_exchange_weak(&route->lanes, &lane->next, lane))
        continue;
    return lane;
}

void lane_give_back(struct lane *lane)
{
    atomic_store_explicit(&lane->is_taken, false, memory_order_release);
}

static ringside_channel_options options_of(const struct lane *lane)
{
    return (ringside_channel_options){.size = sizeof(ringside_channel_options),
                                      .slots = 1,
                                      .flags = RINGSIDE_ALLOW_NAN,
                                      .inputs = lane->inputs,
                                      .input_count = lane->route->input_count,
                                      .outputs = lane->outputs,
                                      .output_count = lane->route->output_count};
}

/* Generation 0 is the active one. Weights that cannot be told count as others. */
static void note_generation(struct lane *lane, const char *name, uint64_t generation)
{
    char digest[RINGSIDE_DIGEST_SIZE];
    lane->generation = generation;
    lane->route->has_other_weights = ringside_digest(lane->client, name, generation, digest) < 0 ||
                                     strcmp(digest, embedded_digest(lane->route->model)) != 0;
}

/* The open checks every tensor. With a state or a window, they would not mean the same. */
static int open_served(struct lane *lane, ringside_client *client, const char *name)
{
    ringside_channel_options options = options_of(lane);
    ringside_channel *channel;
    int status = ringside_open(client, name, &options, &channel);
    if (status == 0 && ringside_state_size(channel)) {
        ringside_close(channel);
        status = -EINVAL;
    }
    if (status == -EINVAL)
        return failure(status, "the runtime's \"%s\" has other inputs or outputs", name);
    if (status == 0 && !lane->route->served_name && !(lane->route->served_name = strdup(name)))
        status = failure_memory();
    if (status < 0)
        return status;
    close_channel(lane);
    lane->client = client;
    lane->channel = channel;
    note_generation(lane, name, 0);
    return 0;
}

/* A failure leaves the lane on the channel that it has. */
static int attach(struct lane *lane)
{
    const struct route *route = lane->route;
    ringside_client_options options = {sizeof options, CALL_TIMEOUT};
    ringside_client *client;
    struct message request = {0}, names;
    int status = ringside_connect(NULL, &options, &client);
    if (status < 0)
        return status == -ECONNREFUSED ? failure_literal(status, "no runtime is listening")
                                       : status;
    message_put_text(&request, embedded_digest(route->model));
    message_put_text(&request, route->served_name);
    status = client_call(client, CALL_FIND_FILE, &request, &names, NULL);
    if (status == 0) {
        status = failure_literal(-ENOENT, "the runtime does not serve this file");
        for (size_t left = message_count(&names); left > 0 && status < 0; left--)
            status = open_served(lane, client, message_text(&names));
        message_free(&names);
    }
    if (status < 0)
        ringside_disconnect(client);
    return status;
}

static bool is_starting(int status)
{
    return status == -EBUSY;
}

static bool is_gone(int status)
{
    return status == -EPIPE || status == -ESHUTDOWN || status == -ENOENT || status == -ECHILD;
}

static bool may_come_back(int status)
{
    return is_gone(status) || is_starting(status) || status == -ECONNREFUSED ||
           status == -ETIMEDOUT;
}

static int attach_patiently(struct lane *lane, bool (*is_worth_waiting)(int status))
{
    int64_t give_up = clock_now() + PATIENCE_FOR_RUNTIME;
    int status;
    while ((status = attach(lane)) < 0 && is_worth_waiting(status) && clock_now() < give_up)
        clock_sleep(POLL_INTERVAL);
    return status;
}

static void say_served(const struct route *route)
{
    say("%s is served as \"%s\"%s", route->label, route->served_name,
        route->has_other_weights ? ", with other weights than the file's" : "");
}

static int open_embedded(struct lane *lane)
{
    ringside_channel_options options = options_of(lane);
    return embedded_open(lane->route->model, &options, &lane->channel);
}

void route_choose(struct route *route)
{
    struct lane *lane = route_take_lane(route);
    int status = lane ? attach_patiently(lane, is_starting) : failure_memory();
    if (status == 0) {
        say_served(route);
    } else {
        say("%s runs embedded: %s", route->label, ringside_last_error());
        if (lane)
            open_embedded(lane); /* now, to spare the first tick; that reports a failure */
    }
    if (lane)
        lane_give_back(lane);
}

/* The engine stands in for the runtime only if it has the same weights. Answers from older ones
 * would be wrong, so then the run waits. */
static int regain_runtime(struct lane *lane)
{
    struct route *route = lane->route;
    int64_t start = clock_now();
    if (start < lane->next_attempt && !route->has_other_weights)
        return 0;
    int status = attach(lane);
    if (status < 0 && !atomic_exchange(&route->is_cut_off, true))
        say("%s %s: %s", route->label,
            route->has_other_weights ? "waits for the runtime, which has its weights"
                                     : "runs embedded for now, with the same weights",
            ringside_last_error());
    if (status < 0 && route->has_other_weights && attach_patiently(lane, may_come_back) < 0)
        return -EPIPE;
    if (lane->client && atomic_exchange(&route->is_cut_off, false))
        say_served(route);
    int64_t now = clock_now(), pause = IDLE_TIME_PER_RETRY * (now - start);
    lane->next_attempt = lane->client ? 0 : now + (pause > RETRY_INTERVAL ? pause : RETRY_INTERVAL);
    return 0;
}

static double element_count(const ringside_shape *shape)
{
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)shape->dims[axis];
    return count;
}

/* Doubling keeps the moves of a steadily growing input few. */
static void grow_shape(ringside_shape *largest, const ringside_shape *needed)
{
    ringside_shape roomy = *largest;
    for (int axis = 0; axis < roomy.rank; axis++)
        if (needed->dims[axis] > roomy.dims[axis])
            roomy.dims[axis] = needed->dims[axis] > 2 * roomy.dims[axis] ? needed->dims[axis]
                                                                         : 2 * roomy.dims[axis];
    bool is_wasteful =
        element_count(&roomy) > MAX_SPARE_FACTOR * (element_count(largest) + element_count(needed));
    *largest = is_wasteful ? *needed : roomy;
}

static void make_room_for_inputs(struct lane *lane)
{
    for (size_t i = 0; i < lane->route->input_count; i++) {
        if (shape_within(&lane->given[i].shape, &lane->inputs[i].shape))
            continue;
        grow_shape(&lane->inputs[i].shape, &lane->given[i].shape);
        close_channel(lane);
    }
}

/* A run can fail before it knows which output is too large; then they all grow. */
static void make_room_for_outputs(struct lane *lane, const ringside_request *request)
{
    const ringside_tensor *rooms = ringside_describe_outputs(lane->channel, NULL);
    for (size_t i = 0; i < lane->route->output_count; i++) {
        ringside_shape shape;
        size_t bytes;
        if (ringside_output_shape(request, i, &shape) < 0 ||
            !shape_bytes(&shape, rooms[i].type, &bytes))
            lane->outputs[i].bytes = 4 * rooms[i].bytes + MIN_GUESSED_BYTES;
        else
            lane->outputs[i].bytes = bytes > rooms[i].bytes ? 2 * bytes : rooms[i].bytes;
    }
}

static int exchange(struct lane *lane, ringside_request **request)
{
    int status = ringside_acquire(lane->channel, request);
    for (size_t i = 0; i < lane->route->input_count && status == 0; i++) {
        const struct tensor_view *given = &lane->given[i];
        size_t bytes = 0;
        status = ringside_set_shape(*request, i, &given->shape);
        if (status == 0 && shape_bytes(&given->shape, lane->inputs[i].type, &bytes) && bytes)
            memcpy(ringside_input(*request, i), given->data, bytes);
    }
    if (status == 0)
        status = ringside_submit(*request);
    return status < 0 ? status : ringside_wait(*request, -1);
}

int lane_run(struct lane *lane, ringside_request **request)
{
    const struct route *route = lane->route;
    make_room_for_inputs(lane);
    int status = 0;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        status = route->served_name && !lane->client ? regain_runtime(lane) : 0;
        if (status == 0 && !lane->channel)
            status = open_embedded(lane);
        if (status < 0)
            return status;
        *request = NULL;
        status = exchange(lane, request);
        uint64_t generation = ringside_generation(*request);
        if (lane->client && generation && generation != lane->generation)
            note_generation(lane, route->served_name, generation);
        if (status == 0)
            return 0;
        if (status == -EMSGSIZE)
            make_room_for_outputs(lane, *request);
        ringside_release(*request);
        if (status != -EMSGSIZE && !(lane->client && is_gone(status)))
            return status;
        close_channel(lane);
    }
    return status;
}
