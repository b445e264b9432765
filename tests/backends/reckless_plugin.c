/* Adds its weight to a total, unless its first input asks it to do harm. */
#include <ringside/plugin.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ADD, CRASH, ABORT, EXIT, HANG, HOARD, COUNT_FAULTS };

#define PIECE_BYTES (4 << 20)

static char *take_piece(void)
{
    char *piece = malloc(PIECE_BYTES);
    if (piece)
        explicit_bzero(piece, PIECE_BYTES);
    return piece;
}

static long count_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

static void hoard(void)
{
    static char *volatile pieces[32];
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++)
        pieces[i] = take_piece();
}

static int run(const ringside_plugin_call *call)
{
    float action = *(const float *)call->inputs[0].data;
    float total = *(const float *)call->inputs[1].data + *(const float *)call->constants[0];
    *(float *)call->outputs[0].data = *(float *)call->outputs[1].data = total;
    if (action == CRASH)
        raise(SIGSEGV);
    if (action == ABORT)
        abort();
    if (action == EXIT)
        _exit(3);
    if (action == HOARD)
        hoard();
    while (action == HANG || action == HOARD)
        pause();
    if (action == COUNT_FAULTS) {
        long before = count_faults();
        free(take_piece());
        *(float *)call->outputs[0].data = (float)(count_faults() - before);
    }
    return 0;
}

static void hang_in(const char *stage)
{
    const char *wanted = getenv("RECKLESS_HANG");
    while (wanted && strcmp(wanted, stage) == 0)
        pause();
}

static int fold(void *const *constants, char *message) // NOLINT(readability-non-const-parameter)
{
    (void)constants, (void)message;
    hang_in("fold");
    return 0;
}

/* While the file $RECKLESS_FUSE exists, it cannot even be loaded. */
const ringside_plugin *ringside_plugin_describe(void)
{
    static const float one = 1;
    static const ringside_tensor inputs[] = {{"action", RINGSIDE_FLOAT32, {1, {1}}, 0},
                                             {"total", RINGSIDE_FLOAT32, {1, {1}}, 0}};
    static const ringside_tensor outputs[] = {{"y", RINGSIDE_FLOAT32, {1, {1}}, 0},
                                              {"next", RINGSIDE_FLOAT32, {1, {1}}, 0}};
    static const ringside_plugin_constant step = {
        {"step", RINGSIDE_FLOAT32, {1, {1}}, 0}, RINGSIDE_PLUGIN_PARAMETER, &one};
    static const ringside_plugin plugin = {
        .version = RINGSIDE_PLUGIN_VERSION,
        .inputs = inputs,
        .input_count = 2,
        .outputs = outputs,
        .output_count = 2,
        .constants = &step,
        .constant_count = 1,
        .fold = fold,
        .run = run,
    };
    const char *fuse = getenv("RECKLESS_FUSE");
    if (fuse && access(fuse, F_OK) == 0)
        abort();
    hang_in("load");
    return &plugin;
}
