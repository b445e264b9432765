/* What a client's shapes can cost others: the time of a trial, and the memory of an arena. */
#include "support/support.h"

#define MIB (INT64_C(1) << 20)

/* y = max((x x')^count), for x of shape [?, 1]. With 1,024 rows each product takes 4 MiB and some
 * tens of milliseconds. */
static const char *powers_model(int count)
{
    onnx_input(FLOATS("x", RINGSIDE_DYNAMIC, 1));
    onnx_node("row", "Transpose", "x");
    onnx_node("p1", "MatMul", "x row");
    for (int i = 1; i < count; i++)
        onnx_node(text("p%d", i + 1), "MatMul", text("p%d p1", i));
    onnx_node("y", "ReduceMax", text("p%d", count));
    onnx_output(FLOATS("y", 1, 1));
    return onnx_save("powers.onnx");
}

static int try_rows(int64_t rows, ringside_channel **channel)
{
    ringside_tensor input = FLOATS("x", rows, 1);
    return ringside_open(client, "powers", CHANNEL(.slots = 1, .inputs = &input, .input_count = 1),
                         channel);
}

static ringside_channel *open_rows(int64_t rows)
{
    ringside_channel *channel;
    CHECK_OK(try_rows(rows, &channel));
    return channel;
}

/* With a 1 in the first row and zeros below, every power's largest element is 1. */
static void round_trip(ringside_channel *channel)
{
    static const float input[4096] = {1};
    ringside_request *request = submit(prepare(channel, input));
    CHECK_OK(await(request));
    CHECK(*(const float *)ringside_output(request, 0) == 1);
    ringside_release(request);
}

static int64_t described(const char *key)
{
    return number_of(description("powers"), key);
}

/* A trial ends between two products, and a sanitizer makes each a hundred times slower. */
#define ENDLESS_ROWS (SANITIZED ? 1280 : 2048)
#define POWER_KIB (ENDLESS_ROWS * ENDLESS_ROWS / 256)

static void serve_endless_powers(const char *run_limit)
{
    SERVE(powers_model(1500), "--work-limit", "1e18", "--run-limit", run_limit);
}

static void open_endlessly(void)
{
    client = connect_client();
    CHECK_EQUAL(try_rows(ENDLESS_ROWS, &(ringside_channel *){NULL}), -ESHUTDOWN);
}

static pid_t start_endless_trial(void)
{
    int64_t idle_kib = status_number(runtime.pid, "VmRSS");
    pid_t opener = start_child(open_endlessly);
    EVENTUALLY(status_number(runtime.pid, "VmRSS") > idle_kib + POWER_KIB * 3 / 2);
    return opener;
}

TEST(a_trial_delays_no_change_and_no_other_open_and_ends_with_its_client)
{
    serve_endless_powers("0");
    pid_t opener = start_endless_trial();
    CHECK_EQUAL(load("powers", powers_model(2), REPLACE), 2);
    CHECK_EQUAL(rollback("powers", NULL), 1);
    round_trip(open_rows(2));
    CHECK_OK(kill(opener, SIGKILL));
    CHECK(exit_status(opener) != 0);
    EVENTUALLY(is_idle(runtime.pid));
    CHECK(described("arena_bytes") < MIB);
}

TEST(a_trial_ends_when_the_runtime_stops)
{
    SERVE(powers_model(1500), "--work-limit", "1e18", "--run-limit", "0", "--drain-timeout",
          "600s");
    pid_t opener = start_endless_trial();
    stop_runtime();
    CHECK_EQUAL(exit_status(opener), 0);
}

TEST(a_trial_ends_at_the_models_limits)
{
    ringside_channel *channel;
    serve_endless_powers("200ms");
    CHECK_FAILS(try_rows(1024, &channel), -ENOSPC, "largest shapes", "run-limit");
    CHECK_OK(ringside_unload(client, "powers"));
    CHECK(load("powers", powers_model(2), OPTIONS("work-limit=1e8")) > 0);
    CHECK_FAILS(try_rows(1024, &channel), -ENOSPC, "largest shapes", "work-limit");
    round_trip(open_rows(100));
}

TEST(an_arena_is_given_back_when_its_channel_closes)
{
    SERVE(powers_model(1), "--replan-interval", "0");
    int64_t overflows = described("overflows");
    ringside_channel *small = open_rows(1024), *large = open_rows(4096);
    CHECK(described("arena_bytes") >= 64 * MIB);
    round_trip(large);
    ringside_close(large);
    EVENTUALLY(described("arena_bytes") < 5 * MIB);
    round_trip(small);
    CHECK_EQUAL(described("overflows"), overflows);
    ringside_close(small);
    EVENTUALLY(described("arena_bytes") < MIB);
}

TEST(an_arena_is_given_back_across_a_replacement_and_a_rollback)
{
    SERVE(powers_model(1), "--replan-interval", "1ms");
    ringside_channel *channel = open_rows(1024);
    CHECK_EQUAL(load("powers", powers_model(1), REPLACE), 2);
    round_trip(channel);
    EVENTUALLY(described("arena_bytes") >= 4 * MIB);
    ringside_close(channel);
    EVENTUALLY(described("arena_bytes") < MIB);
    CHECK_EQUAL(rollback("powers", NULL), 1);
    CHECK(described("arena_bytes") < MIB);
}

TEST(a_user_pays_once_for_each_arena_that_it_has_grown)
{
    SERVE(powers_model(1), "other=powers.onnx", "--max-user-memory", "24MiB");
    ringside_channel *first = open_rows(2048), *second = open_rows(2048), *refused;
    CHECK_FAILS(try_rows(4096, &refused), -ENOSPC, "max-user-memory");
    CHECK(described("arena_bytes") < 17 * MIB);
    ringside_tensor input = FLOATS("x", 2048, 1);
    ringside_channel_options *large = CHANNEL(.inputs = &input, .input_count = 1);
    CHECK_FAILS(try_open("other", large), -ENOSPC, "max-user-memory");
    ringside_close(first);
    EVENTUALLY(described("channels") == 1);
    CHECK_FAILS(try_open("other", large), -ENOSPC, "max-user-memory");
    ringside_close(second);
    EVENTUALLY(try_open("other", large) == 0);
}

static const char *spreading_model(void)
{
    onnx_input(INTEGERS("count", 1));
    onnx_constant(FLOATS("one", 1), (float[]){1});
    onnx_node("ones", "Expand", "one count");
    onnx_node("y", "ReduceMax", "ones");
    onnx_output(FLOATS("y", 1));
    return onnx_save("spreading.onnx");
}

TEST(an_arena_that_requests_have_grown_is_given_back_too)
{
    SERVE(spreading_model(), "--replan-interval", "1ms");
    ringside_channel *channel = open_channel("spreading", NULL);
    CHECK_OK(finish(submit(prepare(channel, &(int64_t){4 * MIB}))));
    EVENTUALLY(number_of(description("spreading"), "arena_bytes") >= 16 * MIB);
    ringside_close(channel);
    EVENTUALLY(number_of(description("spreading"), "arena_bytes") < MIB);
}

static int64_t bytes_read_by(pid_t thread)
{
    FILE *file = fopen(text("/proc/%d/task/%d/io", runtime.pid, thread), "r");
    char line[64];
    if (!file)
        skip("this kernel does not count a thread's reads");
    CHECK(fgets(line, sizeof line, file) && strstr(line, "rchar: "));
    fclose(file);
    return strtoll(line + strlen("rchar: "), NULL, 10);
}

TEST(a_request_that_outgrows_its_plan_makes_the_worker_read_no_file)
{
    SERVE(spreading_model(), "--replan-interval", "0");
    ringside_channel *channel = open_channel("spreading", NULL);
    int64_t before = bytes_read_by(worker_of("cpu"));
    for (int i = 0; i < 4; i++)
        CHECK_OK(finish(submit(prepare(channel, &(int64_t){MIB << i}))));
    CHECK(number_of(description("spreading"), "overflows") >= 4);
    /* A wake-up under epoll reads 8 bytes, and /proc/meminfo has over a thousand. */
    CHECK_AT_MOST(bytes_read_by(worker_of("cpu")) - before, 256);
}

static void *open_large(void *own_client)
{
    ringside_tensor input = FLOATS("x", 4096, 1);
    ringside_channel *channel;
    CHECK_OK(
        ringside_open(own_client, "powers", CHANNEL(.inputs = &input, .input_count = 1), &channel));
    round_trip(channel);
    return NULL;
}

/* Faulting the arenas in takes long enough for some of the changes to interrupt it. */
TEST(an_open_that_gives_way_to_changes_succeeds_after_them)
{
    SERVE(powers_model(1), "--instances", "3");
    int64_t overflows = described("overflows");
    pthread_t opener = start_thread(open_large, connect_client());
    EVENTUALLY(described("arena_bytes") >= 64 * MIB);
    for (int i = 0; i < 10; i++)
        CHECK_OK(ringside_free_inactive(client, "powers"));
    join_thread(opener);
    CHECK_EQUAL(described("overflows"), overflows);
}
