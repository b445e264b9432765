#include "targets/session.h"

#include "base/log.h"
#include "service/service.h"
#include "shm/clock.h"
#include "target.h"
#include "targets/script.h"

#include <dirent.h>
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

struct session {
    const struct settings *settings;
    struct error error;
    int status;
};

static const char *folder;

/* The runtime's readiness notices come here. */
static int notices;

/* In place of the C library's: nothing here has to outlast a power cut. */
int fsync(int fd)
{
    (void)fd;
    return 0;
}

struct path session_path(const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

/* So that no script gets a spinning worker with real-time priority. */
static void drop_privileges(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    require(syscall(SYS_capget, &header, sets) == 0);
    sets[CAP_TO_INDEX(CAP_SYS_NICE)].effective &= ~CAP_TO_MASK(CAP_SYS_NICE);
    require(syscall(SYS_capset, &header, sets) == 0);
    require(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}) == 0);
}

static void listen_for_notices(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "ringside-fuzz-%d", getpid());
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    require(bind(notices, (struct sockaddr *)&address, size) == 0);
    address.sun_path[0] = '@';
    setenv("NOTIFY_SOCKET", address.sun_path, true);
}

void sessions_prepare(void)
{
    folder = getenv("FUZZ_FILES");
    if (!folder)
        fault("FUZZ_FILES must name the folder \"files\" that is beside the seeds");
    drop_privileges();
    require(log_start_writer(NULL) == 0); /* its pipe outlasts each runtime */
    listen_for_notices();
    /* The kernel frees a ring long after it is closed, too slowly for a runtime an input. */
    setenv("RINGSIDE_IO", "epoll", true);
    setenv("RINGSIDE_ONNXRUNTIME", "/absent", true);
    setenv("RINGSIDE_CUDA_MODULE", "/absent", true);
}

void session_settings(struct settings *settings)
{
    const char *const entries[][2] = {
        {"socket", NULL},          {"wait", "sleep"},           {"shm", "memfd"},
        {"drain-timeout", "600s"}, {"max-user-memory", "4MiB"}, {"max-user-channels", "4"},
    };
    settings_init(settings);
    struct path socket = session_path("socket");
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        require(settings_set(settings, entries[i][0], entries[i][1] ?: socket.text, NULL) == 0);
}

static size_t count_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    require(listing);
    size_t count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static void *serve(void *context)
{
    struct session *session = context;
    session->status = service_run(session->settings, (struct settings_reader){0}, &session->error);
    struct sockaddr_un own;
    socklen_t size = sizeof own;
    require(getsockname(notices, (struct sockaddr *)&own, &size) == 0);
    require(sendto(notices, "ENDED", strlen("ENDED"), 0, (struct sockaddr *)&own, size) > 0);
    return NULL;
}

/* False if the runtime's thread ends first. */
static bool wait_until_ready(void)
{
    for (;;) {
        char notice[256] = "";
        if (recv(notices, notice, sizeof notice - 1, 0) > 0 &&
            (strstr(notice, "READY=1") || strcmp(notice, "ENDED") == 0))
            return strcmp(notice, "ENDED") != 0;
    }
}

int session_run(const struct settings *settings, struct bytes script)
{
    size_t descriptors = count_descriptors();
    struct session session = {settings, .error = {""}};
    pthread_t thread;
    require(pthread_create(&thread, NULL, serve, &session) == 0);
    int refusals = -1;
    if (wait_until_ready()) {
        refusals = script_follow(settings->socket, script);
        /* NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it reads the signal itself */
        require(pthread_kill(thread, SIGTERM) == 0);
        require(!wait_until_ready());
    }
    require(pthread_join(thread, NULL) == 0);
    require(succeeded(session.status, &session.error) == (refusals >= 0));
    /* What clients sent is closed by a thread of its own. */
    for (int64_t limit = clock_now() + 30 * SECOND; count_descriptors() != descriptors;) {
        require(clock_now() < limit);
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    }
    return refusals;
}
