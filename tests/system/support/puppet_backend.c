/* The puppet's own side. It aborts when the runtime breaks a rule of container/backend.h. */
#include "puppet_board.h"

#include "backends/choice.h"
#include "container/backend.h"
#include "shm/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SLICES 3

/* Besides a descriptor. */
enum { BELL_UNWANTED = -1, BELL_RUN_OVER = -2 };

struct puppet {
    struct program program;
    struct puppet_file file;
};

struct executable {
    enum puppet_kind kind;
    const float *weight;
    const float *folded;
    atomic_int runs;
};

struct instance {
    atomic_bool running;
    struct executable *executable;
    struct puppet_order order;
    void *answer;
    int32_t ahead;
    pthread_t device;
    atomic_int bell;
};

static struct puppet_board *board;

static const ringside_tensor inputs[] = {
    {"order", RINGSIDE_INT32, {1, {4}}, sizeof(struct puppet_order)},
    {"total", RINGSIDE_FLOAT32, {1, {1}}, sizeof(float)},
};

static const ringside_tensor outputs[] = {
    {"answer", RINGSIDE_INT32, {1, {5}}, sizeof(struct puppet_answer)},
    {"next", RINGSIDE_FLOAT32, {1, {1}}, sizeof(float)},
};

static const struct constant constants[] = {
    {.tensor = {"weight", RINGSIDE_FLOAT32, {1, {PUPPET_WEIGHTS}}, PUPPET_WEIGHTS * sizeof(float)},
     .kind = CONSTANT_PARAMETER,
     .read_by_runs = true},
    {.tensor = {"folded", RINGSIDE_FLOAT32, {1, {1}}, sizeof(float)}, .kind = CONSTANT_FOLDED},
};

static void insist(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "puppet: broken rule: %s\n", rule);
    abort();
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    insist(memory, "there is memory");
    return memory;
}

__attribute__((constructor)) static void map_board(void)
{
    int fd = open(PUPPET_BOARD, O_RDWR | O_CLOEXEC);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    insist(board != MAP_FAILED, "the test makes the board first");
    close(fd);
}

static int load(const struct model_source *source, const struct model_options *options,
                struct program **program, struct error *error)
{
    (void)options, (void)error;
    struct puppet *puppet = allocate(sizeof *puppet);
    memcpy(&puppet->file, source->contents.data, sizeof puppet->file);
    size_t count = puppet->file.kind == PUPPET_STATEFUL ? 2 : 1;
    puppet->program = (struct program){
        .inputs = inputs, .input_count = count, .outputs = outputs, .output_count = count};
    *program = &puppet->program;
    board->programs++;
    board->loads++;
    return 0;
}

static int compile(struct program *program, const struct carry *carry, struct error *error)
{
    (void)error;
    program->constants = constants;
    program->constant_count = 2;
    program->ahead_bytes = carry && carry->count ? sizeof(int32_t) : 0;
    program->batches_ahead = true;
    return 0;
}

static void destroy_program(struct program *program)
{
    free(program);
    board->programs--;
}

static int read_weights(struct program *program, void *const *addresses, struct error *error)
{
    (void)error;
    for (size_t i = 0; i < PUPPET_WEIGHTS; i++)
        ((float *)addresses[0])[i] = ((struct puppet *)program)->file.weight;
    return 0;
}

static int fold(struct program *program, void *const *addresses, struct executable **executable,
                struct error *error)
{
    (void)error;
    board->fold_thread = gettid();
    board->folds++;
    while (board->hold_folds)
        usleep(200);
    *(float *)addresses[1] = 2 * *(const float *)addresses[0];
    *executable = allocate(sizeof **executable);
    (*executable)->kind = ((struct puppet *)program)->file.kind;
    (*executable)->weight = addresses[0];
    (*executable)->folded = addresses[1];
    board->executables++;
    return 0;
}

static void destroy_executable(struct executable *executable)
{
    insist(executable->runs == 0, "an executable outlives its runs");
    free(executable);
    board->executables--;
}

static int create_instance(struct program *program, int node, struct instance **instance,
                           struct error *error)
{
    (void)program, (void)node, (void)error;
    *instance = allocate(sizeof **instance);
    board->instances++;
    return 0;
}

static void destroy_instance(struct instance *instance)
{
    insist(!instance->running, "an instance outlives its run");
    free(instance);
    board->instances--;
}

static void obey(struct instance *instance)
{
    const struct puppet_order *order = &instance->order;
    while (order->gate && !board->open[order->gate])
        usleep(200);
    for (int64_t end = clock_now() + board->min_busy_ns + order->busy_ns; clock_now() < end;)
        continue;
    *(struct puppet_answer *)instance->answer = (struct puppet_answer){
        .tag = order->tag,
        .weight = (int32_t)instance->executable->weight[PUPPET_WEIGHTS - 1],
        .folded = (int32_t)*instance->executable->folded,
        .ahead = instance->ahead,
        .thread = gettid(),
    };
}

static int end_run(struct instance *instance, const struct run *run)
{
    bool fails = instance->order.fails;
    instance->executable->runs--;
    instance->running = false;
    return fails ? fail(run->error, -EDOM, "it was told to fail") : 0;
}

static void *act_as_device(void *argument)
{
    struct instance *instance = argument;
    prctl(PR_SET_NAME, "device");
    obey(instance);
    int bell = atomic_exchange(&instance->bell, BELL_RUN_OVER);
    if (bell >= 0)
        eventfd_write(bell, 1);
    return NULL;
}

static int start_run(const struct executable *executable, struct instance *instance,
                     const struct run *run)
{
    insist(!atomic_exchange(&instance->running, true), "an instance has one run at a time");
    instance->executable = (struct executable *)executable;
    instance->executable->runs++;
    instance->order = *(const struct puppet_order *)run->inputs[0].data;
    instance->answer = run->outputs[0].data;
    instance->ahead = run->ahead ? *(const int32_t *)run->ahead : 0;
    if (instance->order.tag)
        board->log[board->started++ % PUPPET_LOG_SIZE] = instance->order.tag;
    if (executable->kind == PUPPET_STATEFUL)
        *(float *)run->outputs[1].data = *(const float *)run->inputs[1].data + 1;
    if (executable->kind != PUPPET_LATE) {
        obey(instance);
        return end_run(instance, run);
    }
    instance->bell = BELL_UNWANTED;
    insist(pthread_create(&instance->device, NULL, act_as_device, instance) == 0, "threads start");
    return RUN_PENDING;
}

static int poll_run(struct instance *instance, const struct run *run)
{
    insist(instance->running, "only a pending run is polled");
    if (instance->bell != BELL_RUN_OVER)
        return RUN_PENDING;
    pthread_join(instance->device, NULL);
    return end_run(instance, run);
}

static void notify(struct instance *instance, int eventfd)
{
    int bell = BELL_UNWANTED;
    if (!atomic_compare_exchange_strong(&instance->bell, &bell, eventfd) && bell == BELL_RUN_OVER)
        eventfd_write(eventfd, 1);
}

static void work_on_job(const struct executable *executable, struct ahead_job *job)
{
    board->slices++;
    if (board->hold_work_ahead || ++job->step < SLICES)
        return;
    job->status = 0;
    job->lag.rows = 0;
    *(int32_t *)job->ahead = (int32_t)(*executable->weight * (*(float *)job->inputs[1].data + 1));
    int state = (int)*(float *)job->inputs[1].data;
    if (state != 0) { /* which leaves out trials, on other threads */
        board->worked_from[board->used_states % PUPPET_LOG_SIZE] = state;
        board->used_states++;
    }
    board->worked_ahead++;
}

static void work_ahead(const struct executable *executable, struct instance *instance,
                       struct ahead_job *const *jobs, size_t count, bool at_once)
{
    (void)instance;
    for (size_t i = 0; i < count; i++) {
        insist(jobs[i]->status == RUN_PENDING, "a job that is over is left alone");
        do
            work_on_job(executable, jobs[i]);
        while (at_once && jobs[i]->status == RUN_PENDING);
    }
}

static const struct backend puppet_backend = {
    .name = "puppet",
    .load = load,
    .compile = compile,
    .destroy_program = destroy_program,
    .read_weights = read_weights,
    .fold = fold,
    .destroy_executable = destroy_executable,
    .create_instance = create_instance,
    .destroy_instance = destroy_instance,
    .run = start_run,
    .poll = poll_run,
    .notify = notify,
    .work_ahead = work_ahead,
};

/* The linker's --wrap sends the runtime's calls here. */
__typeof__(backends_choose) __real_backends_choose, __wrap_backends_choose;

int __wrap_backends_choose(const struct model_source *source, const struct model_options *options,
                           struct backend_choice *choice, struct error *error)
{
    if (source->contents.size != sizeof(struct puppet_file) ||
        memcmp(source->contents.data, PUPPET_MAGIC, sizeof PUPPET_MAGIC) != 0)
        return __real_backends_choose(source, options, choice, error);
    *choice = (struct backend_choice){.preferred = &puppet_backend};
    return 0;
}
