/* A child process, as the runtime sees it. Any thread can make these calls. */
#pragma once

#include "backends/hosted/protocol.h"
#include "base/limits.h"
#include "shm/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

/* Between two looks at a child that may be running. It can fault in some 100 MiB meanwhile. */
#define CHILD_LOOK_INTERVAL (20 * MILLISECOND)

struct child_settings {
    const char *onnxruntime; /* or NULL */
    const char *libtorch;
    bool locks_memory;
    int64_t load_timeout_ns; /* for each call that makes no run; 0 for none */
};

/* From now on foreign backends run in children. Only for the `ringside` command, which they run
 * too, and before any thread starts. The paths must last. */
void children_enable(struct child_settings given);
bool children_are_enabled(void);

struct child_process {
    atomic_uint references;
    pid_t pid;
    int socket;
    int lifeline;
    struct limits limits;

    pthread_mutex_t lock; /* for the rest */
    bool has_ended;
    size_t loaded_bytes; /* of private memory, before its first run; 0 until then */
    size_t seen_bytes;
    int64_t seen_at;
    struct error cause; /* of its end, as in "crashed with SIGFPE"; set once */
};

int child_start(const struct limits *limits, struct child_process **child, struct error *error);
struct child_process *child_retain(struct child_process *child);

/* The last release ends the process, and waits for that. NULL is allowed. */
void child_release(struct child_process *child);

/* Neither waits. Without a `cause`, the exit status tells it. */
void child_kill(struct child_process *child, const char *cause);
bool child_has_ended(struct child_process *child);

/* From now on, the memory that it adds counts against the model's arena-limit. */
void child_note_loaded(struct child_process *child);

/* Each kills the child if it is past a limit, and returns whether it was. */
bool child_limit_memory(struct child_process *child);
bool child_limit_run(struct child_process *child, int64_t run_ns);

struct child_call {
    enum child_message kind;
    struct message request;
    struct message reply;
    int runs;          /* how many it makes, each within the run-limit */
    const char *stage; /* for an error, as in "while it loaded the model" */

    /* For a load. Appends the file to `answer`. */
    int (*give_external)(void *context, const char *name, struct message *answer,
                         struct error *error);
    void *context;
};

/* Frees the request, and waits for the reply. Fails with -EIO if the child ends first. */
int child_call(struct child_process *child, struct child_call *call, struct error *error);

/* Appends a descriptor that stays the caller's. */
void message_put_duplicate(struct message *message, int fd);
