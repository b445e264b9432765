#include "backends/hosted/process.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "base/threads/references.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child that grows by this much between two looks is stopped a few looks short of the end of the
 * host's memory, or the cgroup's, where the kernel would choose what to kill. */
#define FAST_GROWTH (8 * MIB)
#define LOOKS_IN_RESERVE 3

static struct child_settings settings;
static bool is_enabled;

void children_enable(struct child_settings given)
{
    settings = given;
    is_enabled = true;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, exit statuses are lost */
}

bool children_are_enabled(void)
{
    return is_enabled;
}

void message_put_duplicate(struct message *message, int fd)
{
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0)
        message->broken = true;
    else
        message_put_fd(message, duplicate);
}

/* The link leads to this very executable, even after an upgrade has replaced the file. Unlike
 * fork(), this leaves the workers' pages as they are. */
static int spawn(int socket, int lifeline, pid_t *pid)
{
    const char *words[] = {"ringside",
                           CHILD_FLAG,
                           settings.onnxruntime ? settings.onnxruntime : "",
                           settings.libtorch ? settings.libtorch : "",
                           settings.locks_memory ? "mlock" : "",
                           NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, socket, CHILD_SOCKET);
    if (code == 0)
        code = posix_spawn_file_actions_adddup2(&actions, lifeline, CHILD_LIFELINE);
    if (code == 0)
        code = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static int connect_and_spawn(struct child_process *child)
{
    int sockets[2];
    int lifeline[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return system_error();
    int status = pipe2(lifeline, O_CLOEXEC) < 0 ? system_error() : 0;
    if (status == 0) {
        status = spawn(sockets[1], lifeline[0], &child->pid);
        close(lifeline[0]);
        child->lifeline = lifeline[1];
        if (status < 0)
            close(lifeline[1]);
    }
    close(sockets[1]);
    child->socket = sockets[0];
    if (status < 0)
        close(sockets[0]);
    return status;
}

int child_start(const struct limits *limits, struct child_process **child_out, struct error *error)
{
    struct child_process *child = malloc(sizeof *child);
    if (!child)
        return fail_memory(error);
    *child = (struct child_process){
        .references = 1, .limits = *limits, .lock = PTHREAD_MUTEX_INITIALIZER};
    int status = connect_and_spawn(child);
    if (status < 0) {
        free(child);
        return fail_system(error, status, "cannot start a process for the model's code");
    }
    *child_out = child;
    return 0;
}

struct child_process *child_retain(struct child_process *child)
{
    reference_add(&child->references);
    return child;
}

/* It is reaped only here, so its number cannot have gone to another process. */
void child_release(struct child_process *child)
{
    if (!child || !reference_drop(&child->references))
        return;
    kill(child->pid, SIGKILL);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(child->socket);
    close(child->lifeline);
    free(child);
}

void child_kill(struct child_process *child, const char *cause)
{
    pthread_mutex_lock(&child->lock);
    if (cause && !*child->cause.message)
        error_set(&child->cause, "%s", cause);
    pthread_mutex_unlock(&child->lock);
    kill(child->pid, SIGKILL);
}

static void describe_end(const siginfo_t *end, struct error *cause)
{
    static const char *const names[NSIG] = {
        [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE",  [SIGILL] = "SIGILL",
        [SIGSEGV] = "SIGSEGV", [SIGSYS] = "SIGSYS", [SIGTRAP] = "SIGTRAP"};
    int number = end->si_status;
    if (end->si_code == CLD_EXITED && number == CHILD_OUT_OF_MEMORY)
        error_set(cause, "ran out of memory");
    else if (end->si_code == CLD_EXITED)
        error_set(cause, "exited with status %d", number);
    else if (number == SIGKILL)
        error_set(cause, "was killed with SIGKILL, as when the host runs out of memory");
    else if (number > 0 && number < NSIG && names[number])
        error_set(cause, "crashed with %s (%s)", names[number], strsignal(number));
    else
        error_set(cause, "was ended by signal %d", number);
}

bool child_has_ended(struct child_process *child)
{
    pthread_mutex_lock(&child->lock);
    siginfo_t end = {0};
    if (!child->has_ended)
        child->has_ended =
            waitid(P_PID, (id_t)child->pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid;
    bool has_ended = child->has_ended;
    if (has_ended && !*child->cause.message)
        describe_end(&end, &child->cause);
    pthread_mutex_unlock(&child->lock);
    return has_ended;
}

/* Resident, and neither a file's nor a ring's. 0 if that cannot be read. */
static size_t private_bytes(pid_t pid)
{
    char path[64], text[128];
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    file_read_line(path, text, sizeof text);
    char *next = strchrnul(text, ' ');
    size_t resident = strtoull(next, &next, 10);
    size_t shared = strtoull(next, NULL, 10);
    return resident > shared ? (resident - shared) * (size_t)sysconf(_SC_PAGESIZE) : 0;
}

void child_note_loaded(struct child_process *child)
{
    size_t bytes = private_bytes(child->pid);
    pthread_mutex_lock(&child->lock);
    child->loaded_bytes = bytes;
    pthread_mutex_unlock(&child->lock);
}

bool child_limit_memory(struct child_process *child)
{
    size_t bytes = private_bytes(child->pid);
    int64_t now = clock_now();
    pthread_mutex_lock(&child->lock);
    size_t added =
        child->loaded_bytes && bytes > child->loaded_bytes ? bytes - child->loaded_bytes : 0;
    bool is_recent = now - child->seen_at < 4 * CHILD_LOOK_INTERVAL;
    size_t growth = is_recent && bytes > child->seen_bytes ? bytes - child->seen_bytes : 0;
    child->seen_bytes = bytes;
    child->seen_at = now;
    pthread_mutex_unlock(&child->lock);

    struct error cause;
    struct memory_room room = {.left = SIZE_MAX};
    if (growth >= FAST_GROWTH)
        room = memory_room("");
    if (added > child->limits.arena)
        error_set(&cause, "was ended for taking more memory than the arena-limit of %s",
                  size_text(child->limits.arena).text);
    else if (room.left / LOOKS_IN_RESERVE < growth)
        error_set(&cause, "was ended for taking %s of memory, as %s of %s was running out",
                  size_text(bytes).text, room.name, size_text(room.limit).text);
    else
        return false;
    child_kill(child, cause.message);
    return true;
}

bool child_limit_run(struct child_process *child, int64_t run_ns)
{
    if (child->limits.run == 0 || run_ns <= child->limits.run)
        return false;
    struct error cause;
    error_set(&cause, "was ended for a run longer than the run-limit of %g s",
              (double)child->limits.run / SECOND);
    child_kill(child, cause.message);
    return true;
}

static bool limit_call(struct child_process *child, const struct child_call *call, int64_t call_ns)
{
    if (call->runs)
        return child_limit_run(child, call_ns / call->runs);
    if (settings.load_timeout_ns == 0 || call_ns <= settings.load_timeout_ns)
        return false;
    struct error cause;
    error_set(&cause, "was ended at the runtime's load-timeout of %g s" RAISE_IT,
              (double)settings.load_timeout_ns / SECOND);
    child_kill(child, cause.message);
    return true;
}

static int answer_external(int socket, struct child_call *call)
{
    struct message answer = {0};
    struct error why;
    int status = call->give_external(call->context, message_text(&call->reply), &answer, &why);
    status = status < 0 ? message_refuse(socket, &call->reply.header, status, why.message)
                        : message_send_by(socket, &answer, NEVER);
    message_free(&answer);
    message_free(&call->reply);
    return status;
}

static int await_reply(struct child_process *child, int socket, struct child_call *call)
{
    for (int64_t start = clock_now();;) {
        int status = message_receive_by(socket, CHILD_MAX_MESSAGE_BYTES, &call->reply,
                                        clock_now() + CHILD_LOOK_INTERVAL);
        if (status == 0 && call->reply.header.call == CHILD_EXTERNAL && call->give_external)
            status = answer_external(socket, call);
        else if (status != -ETIMEDOUT)
            return status;
        else if (child_has_ended(child) || child_limit_memory(child) ||
                 limit_call(child, call, clock_now() - start))
            return -EPIPE;
        if (status < 0 && status != -ETIMEDOUT)
            return status;
    }
}

static int exchange(struct child_process *child, struct child_call *call)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return system_error();
    struct message invitation = {.header.call = CHILD_CALL};
    message_put_fd(&invitation, sockets[1]);
    call->request.header.call = call->kind;
    int status = message_send_by(sockets[0], &call->request, NEVER);
    if (status == 0)
        status = message_send_by(child->socket, &invitation, NEVER);
    message_free(&invitation);
    if (status == 0)
        status = await_reply(child, sockets[0], call);
    close(sockets[0]);
    return status;
}

int child_call(struct child_process *child, struct child_call *call, struct error *error)
{
    int status = exchange(child, call);
    message_free(&call->request);
    if (status == -EPIPE) {
        child_kill(child, NULL);
        while (!child_has_ended(child))
            clock_sleep(MILLISECOND);
        return fail(error, -EIO, "%s, the model's process %s", call->stage, child->cause.message);
    }
    if (status < 0)
        return fail_system(error, status, "cannot call the model's process");
    status = call->reply.header.status;
    if (status >= 0)
        return 0;
    error_set(error, "%s", message_text(&call->reply));
    message_free(&call->reply);
    return status;
}
