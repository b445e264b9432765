#include "record/folder.h"

#include "base/log.h"
#include "base/threads/thread.h"
#include "record/file/writer.h"
#include "record/follower.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES_IN_LIMIT 16
#define STACK_BYTES ((size_t)256 << 10)
#define RETRY_INTERVAL SECOND
#define WARNING_INTERVAL (60 * SECOND)

/* Names sort by time. No other file is ever removed. */
#define NAME_PATTERN "ringside-????????T??????.??????Z.mcap"

/* The file before the current one stays open this long, for requests that were running at the cut:
 * their states are in it. */
#define STRAGGLER_TIME SECOND

struct folder_file {
    int fd;
    struct recording_writer *writer; /* NULL while there is no file */
};

struct record_folder {
    struct recorder *recorder;
    struct follower *follower;
    const char *path;
    size_t max_bytes;
    pthread_t thread;
    atomic_bool is_stopping;
    atomic_bool is_done;

    struct folder_file current; /* made when its first event comes */
    struct folder_file previous;
    uint32_t cut; /* between them */
    int64_t previous_end;
    int64_t next_warning;
    int64_t next_try; /* after a failure */
    uint64_t lost;    /* since then */
};

static int is_ours(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, 0) == 0;
}

/* Leaves room for one more file as large as the newest, which stays in any case. */
static void remove_oldest(const struct record_folder *folder, int directory)
{
    struct dirent **names = NULL;
    int count = scandirat(directory, ".", &names, is_ours, alphasort);
    size_t total = 0;
    for (int i = count - 1; i >= 0; i--) {
        struct stat file;
        size_t size =
            fstatat(directory, names[i]->d_name, &file, 0) == 0 ? (size_t)file.st_size : 0;
        total += size + (i == count - 1 ? MAX(size, folder->max_bytes / FILES_IN_LIMIT) : 0);
        if (total > folder->max_bytes && i < count - 1)
            unlinkat(directory, names[i]->d_name, 0);
        free(names[i]);
    }
    free(names);
}

static int create_file(int directory, int64_t time)
{
    time_t seconds = time / SECOND;
    struct tm utc;
    char name[64];
    size_t length = strftime(name, sizeof name, "ringside-%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
    snprintf(name + length, sizeof name - length, ".%06dZ.mcap",
             (int)(time % SECOND / MICROSECOND));
    int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? system_error() : fd;
}

/* By its path each time, so that a folder that was moved away or removed comes back. */
static int open_folder(const char *path, struct error *error)
{
    int directory = mkdir(path, 0700) < 0 && errno != EEXIST ? -1
                    : access(path, W_OK) < 0                 ? -1
                                                             : open(path, O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0)
        return directory;
    int status = system_error();
    return fail_system(error, status, "cannot write to the record-dir %s", path);
}

static int begin_file(struct record_folder *folder, int64_t time, struct error *error)
{
    int directory = open_folder(folder->path, error);
    if (directory < 0)
        return directory;
    remove_oldest(folder, directory);
    int fd = create_file(directory, time);
    close(directory);
    if (fd < 0)
        return fail_system(error, fd, "cannot create a file");
    folder->current.fd = fd;
    int status =
        recording_writer_create(fd, &folder->recorder->catalog, &folder->current.writer, error);
    if (status < 0)
        close(fd);
    return status;
}

static void end_file(struct folder_file *file)
{
    if (!file->writer)
        return;
    recording_writer_end(file->writer, NULL);
    close(file->fd);
    file->writer = NULL;
}

static void give_up_file(struct record_folder *folder, const struct error *error)
{
    int64_t now = clock_now();
    if (now >= folder->next_warning) {
        log_warning("recording into %s has stopped, and will be tried each second: %s",
                    folder->path, error->message);
        folder->next_warning = now + WARNING_INTERVAL;
    }
    end_file(&folder->current);
    folder->next_try = now + RETRY_INTERVAL;
}

static int write_to_current(struct record_folder *folder, const struct event *event,
                            struct error *error)
{
    int status = folder->current.writer ? 0 : begin_file(folder, event->time, error);
    if (status == 0 && folder->lost) {
        struct event gap = {{.kind = EVENT_GAP, .step = folder->lost}, .time = event->time};
        status = recording_write(folder->current.writer, &gap, error);
    }
    return status < 0 ? status : recording_write(folder->current.writer, event, error);
}

static int write_event(void *context, const struct event *event, struct error *error)
{
    struct record_folder *folder = context;
    bool is_early = cut_is_before(event->cut, folder->cut);
    if (is_early && folder->previous.writer) {
        if (recording_write(folder->previous.writer, event, error) == 0)
            return 0;
    } else if (!folder->next_try) {
        if (write_to_current(folder, event, error) == 0) {
            folder->lost = 0;
            return 0;
        }
        give_up_file(folder, error);
    }
    folder->lost += event->model ? event_is_answer(&event->header) : event->header.step;
    return 0;
}

static void rotate(struct record_folder *folder, int64_t now)
{
    end_file(&folder->previous);
    folder->previous = folder->current;
    folder->current.writer = NULL;
    folder->previous_end = now + STRAGGLER_TIME;
    folder->cut = recorder_cut(folder->recorder);
}

static void mind_files(struct record_folder *folder, struct error *error)
{
    int64_t now = clock_now();
    if (folder->previous.writer &&
        (now >= folder->previous_end || recording_writer_mind(folder->previous.writer, NULL) < 0))
        end_file(&folder->previous);
    struct recording_writer *writer = folder->current.writer;
    if (writer && recording_writer_mind(writer, error) < 0) {
        give_up_file(folder, error);
    } else if (writer && recording_writer_bytes(writer) >= folder->max_bytes / FILES_IN_LIMIT) {
        rotate(folder, now);
    } else if (folder->next_try && now >= folder->next_try) {
        folder->next_try = 0;
        folder->cut = recorder_cut(folder->recorder);
    }
}

static void *run_folder(void *argument)
{
    struct record_folder *folder = argument;
    struct error error;
    for (bool is_last = false; !is_last;) {
        clock_sleep(FOLLOWING_INTERVAL);
        is_last = atomic_load(&folder->is_stopping);
        follower_poll(folder->follower, write_event, folder, &error); /* or it shows as a gap */
        mind_files(folder, &error);
    }
    end_file(&folder->previous);
    end_file(&folder->current);
    atomic_store(&folder->is_done, true);
    return NULL;
}

int record_folder_start(struct recorder *recorder, const char *path, size_t max_bytes,
                        struct record_folder **folder_out, struct error *error)
{
    int directory = open_folder(path, error);
    if (directory < 0)
        return directory;
    close(directory);
    struct record_folder *folder = malloc(sizeof *folder);
    if (!folder)
        return fail_memory(error);
    *folder = (struct record_folder){recorder, .path = path, .max_bytes = max_bytes};
    int status = follower_create(recorder, false, &folder->follower, error);
    if (status == 0 &&
        (status = thread_start(&folder->thread, STACK_BYTES, run_folder, folder)) < 0)
        error_set_system(error, status, "cannot start a thread for the record-dir");
    if (status == 0) {
        *folder_out = folder;
        return 0;
    }
    follower_destroy(folder->follower);
    free(folder);
    return status;
}

bool record_folder_stop(struct record_folder *folder, int64_t deadline)
{
    if (!folder)
        return true;
    atomic_store(&folder->is_stopping, true);
    while (!atomic_load(&folder->is_done)) {
        if (clock_now() > deadline)
            return false;
        clock_sleep(MILLISECOND);
    }
    pthread_join(folder->thread, NULL);
    follower_destroy(folder->follower);
    free(folder);
    return true;
}
