/* The one interface that backends implement.
 *
 *   program     a model's structure; it outlives weight updates
 *   executable  a program bound to one generation's constants
 *   instance    what one run in flight needs; it fits every executable of its program
 *
 * Entries marked "worker" are on the request path: in steady state they take no lock, allocate
 * nothing, make no system call and never log. They run concurrently with all the others, on
 * different instances. The others run on any thread, one at a time for a program; the three
 * destructors can run at any time once nothing uses their object. Denormals are flushed in all. */
#pragma once

#include "base/source.h"
#include "container/options.h"

#include <ringside/tensor.h>

struct executable;
struct instance;

enum constant_kind {
    CONSTANT_PARAMETER, /* a trained weight: a full update must supply it */
    CONSTANT_BUFFER,    /* an update can change it or leave it out */
    CONSTANT_FIXED,     /* built into the program, like a shape: an update can only repeat it */
    CONSTANT_FOLDED,    /* computed by fold() from the others; packed weights are such */
};

struct constant {
    ringside_tensor tensor;
    const char *original_name; /* in the user's checkpoint; NULL if it is the same */
    enum constant_kind kind;
    bool read_by_runs; /* on the CPU, and not only ahead: worth keeping in a worker's cache */
};

struct metadata_entry {
    const char *key;
    const char *value;
};

/* An input that the model itself feeds with one of its outputs. Its shape is fixed. */
struct declared_state {
    size_t input;
    size_t output;
    size_t initial; /* the constant that holds its first value */
};

/* The start of a backend's own struct, which owns everything that this points to. */
struct program {
    /* Set by load(). `bytes` is 0 for a dynamic shape; only outputs can have a dynamic rank. */
    const ringside_tensor *inputs;
    size_t input_count;
    const ringside_tensor *outputs;
    size_t output_count;
    const int
        *time_axes; /* for each input, its axis of time if the graph shows it, else -1; or NULL */
    const struct metadata_entry *metadata;
    size_t metadata_count;
    const struct declared_state *states;
    size_t state_count;
    bool has_generator; /* the last input is one (base/generator.h), and the last output its next */

    /* Set by compile(). */
    const struct constant *constants;
    size_t constant_count;
    const char *frozen;    /* why it can take no weight update; NULL if it can */
    bool run_time_varies;  /* with the input's values, as for a Loop */
    bool can_warm_up;      /* a run has no effect but its outputs, so an idle worker can add some */
    bool can_outgrow_plan; /* and then its backend has the four entries about demands */
    size_t node_count;     /* for time_nodes() */
    size_t ahead_bytes;    /* what work_ahead() keeps for each key; 0 if there is no such work */
    size_t ahead_scratch_bytes; /* what it needs besides, until it is done */
    bool reuses_ahead;          /* it takes less time where a key has kept the last one's results */
    bool batches_ahead;         /* it takes less time for several keys together */
};

#define MAX_HISTORY_TERMS 32

/* How a flat axis holds several frames: term after term, each with its part of every frame. */
struct frame_layout {
    uint32_t frames;
    uint32_t is_newest_first;
    uint32_t term_count;
    uint32_t terms[MAX_HISTORY_TERMS]; /* their sizes in one frame */
};

/* An input that the runtime supplies from earlier requests. */
struct carried_input {
    size_t input;
    ringside_shape shape; /* never dynamic: every run has this one */
    bool is_window;
    size_t output; /* a state: the output that is its next value */
    int axis;      /* a window: its axis of time, along which the last row is the request's own */
    struct frame_layout history; /* of a window whose axis is flat; else all zeros */
};

struct carry {
    struct carried_input *items; /* in the order of the inputs */
    size_t count;
    bool has_generator; /* as its last item, a state */
};

/* `data` is aligned to 16 bytes, has no slack after `capacity`, and can lie in a ring that the
 * client is still writing: read a value once before using it as an index or a shape, and never
 * read an output back. */
struct run_tensor {
    void *data;
    size_t capacity;
    ringside_shape
        shape; /* inputs: checked against the program's; dynamic outputs: set by the run */
};

struct run {
    struct run_tensor *inputs; /* all of the program's, in its order */
    struct run_tensor *outputs;
    void *ahead; /* ahead_bytes, aligned to 64: work_ahead() writes them and run() reads them */
    struct error *error;
    size_t max_temporary_bytes; /* beyond the plan, or it fails with -ENOSPC; 0: any */
};

/* Besides 0 and errors, from the entries that say so. */
#define RUN_PENDING 1

#define MAX_AHEAD_JOBS 6

/* How far what work ahead has left with a key is behind the key's windows. */
struct ahead_lag {
    uint32_t rows;  /* that have entered them since; 0 once a job is done */
    uint32_t steps; /* for the backend: of its work on the first of those */
};

/* For memory that holds nothing of use. */
#define AHEAD_FROM_NOTHING ((struct ahead_lag){UINT32_MAX, 0})

/* One key's work ahead. It needs only weights, states and a window's past rows; the other inputs
 * and the last row are not there. */
struct ahead_job {
    struct run_tensor *inputs;
    void *ahead;

    /* ahead_scratch_bytes, aligned to 64. If it is NULL the instance has them, for one job at a
     * time; run() leaves them alone. Otherwise the job can go on in any instance of the pool. */
    void *scratch;

    struct ahead_lag lag; /* with this, a later job can go on where one was abandoned */
    struct error *error;  /* can be NULL */
    int status;           /* RUN_PENDING, until it is as from run() */
    size_t step, piece;   /* how far it has come, for the backend; zeros at first */
};

struct program_usage {
    size_t arena_bytes;
    uint64_t overflows; /* runs that outgrew their plan */
};

/* What some runs need of an arena. One allocation, for free(). */
struct arena_demand {
    size_t bytes;   /* by which the arena is then larger than the program's first */
    size_t sizes[]; /* for the backend */
};

struct node_time {
    const char *name;
    const char *type;
    ringside_shape shape; /* of its first output */
    bool is_ahead;
    int64_t calls;
    int64_t ns; /* without the nodes of its subgraphs */
};

struct node_timer {
    struct node_time *nodes;
    int64_t clock_ns; /* the cost of reading the clock, which is taken off */
    int64_t total_ns; /* for the backend */
};

/* For a backend whose device can reach a channel's segment by itself. Runs work without that too.
 */
struct device_memory {
    /* Attaching can hold up other runs, so it is only for programs that gain by it. */
    bool (*helps)(const struct program *program);
    int (*attach)(int device, void *ring, size_t size, struct error *error);
    void (*detach)(int device, void *ring);
};

struct backend {
    const char *name;

    /* Reads the model's signature. `source` and `options` last until read_weights() returns.
     * -ENOTSUP, here or from compile(), means a valid model that another backend might run. */
    int (*load)(const struct model_source *source, const struct model_options *options,
                struct program **program, struct error *error);
    /* NULL if load() does it all. */
    int (*compile)(struct program *program, const struct carry *carry, struct error *error);
    void (*destroy_program)(struct program *program);

    /* `constants` has the address of each constant, aligned to 64 bytes and zeroed at first.
     * Called once: writes the file's own values to those that are not folded, and lets go of them.
     */
    int (*read_weights)(struct program *program, void *const *constants, struct error *error);

    /* Writes the folded constants, and only those. The array and the constants last, unchanged, as
     * long as the executable. */
    int (*fold)(struct program *program, void *const *constants, struct executable **executable,
                struct error *error);
    void (*destroy_executable)(struct executable *executable);

    /* Takes the program's current plan for life, with its memory faulted in on `node`. */
    int (*create_instance)(struct program *program, int node, struct instance **instance,
                           struct error *error);
    void (*destroy_instance)(struct instance *instance);

    /* Worker. Returns 0, RUN_PENDING, -EINVAL (the shapes do not fit together), -EDOM (it failed on
     * these values) or -EMSGSIZE (after setting the shape of at least one output that did not fit).
     * Any other error is passed on to the client. The instance stays usable after an error. */
    int (*run)(const struct executable *executable, struct instance *instance,
               const struct run *run);

    /* The rest is optional. */

    /* Worker. For a pending run: returns like run(), and never blocks. */
    int (*poll)(struct instance *instance, const struct run *run);

    /* Worker, before each sleep: adds 1 to `eventfd` when the pending run is over, or at once. */
    void (*notify)(struct instance *instance, int eventfd);

    /* Worker. Does a few microseconds of up to MAX_AHEAD_JOBS jobs, or with `at_once` all that is
     * left of them. A job gives the same bits in any company, which can change from call to call.
     * It is always finished before the run that needs it. */
    void (*work_ahead)(const struct executable *executable, struct instance *instance,
                       struct ahead_job *const *jobs, size_t count, bool at_once);

    /* Makes a new plan if runs or demands have outgrown the current one, or a much smaller one will
     * do; the container then replaces the instances. */
    int (*replan)(struct program *program, bool *changed, struct error *error);

    /* Any thread, at any time. An instance with the program's first plan, whose runs teach the
     * program nothing; measure() then says what they have needed. A run on it that meets a limit
     * because of its shapes fails with -ENOSPC. */
    int (*create_probe)(const struct program *program, struct instance **instance,
                        struct error *error);
    int (*measure)(struct instance *probe, struct arena_demand **demand, struct error *error);

    /* Later plans cover a demand, until all are forgotten. With `unlearns`, so are the sizes that
     * runs have needed. */
    void (*add_demand)(struct program *program, const struct arena_demand *demand);
    void (*forget_demands)(struct program *program, bool unlearns);

    /* Describes the nodes as the instance last ran them, with no time yet, and makes its runs add
     * theirs. A NULL timer ends that. */
    void (*time_nodes)(struct instance *instance, struct node_timer *timer);

    /* Any thread, at any time. */
    void (*usage)(const struct program *program, struct program_usage *usage);

    /* The time of the instance's last run, if run() takes much longer than that. */
    int64_t (*last_run_ns)(const struct instance *instance);

    const struct device_memory *device_memory;

    /* Its code is in another process, so run() waits for that, and is not for a worker. */
    bool is_hosted;
};
