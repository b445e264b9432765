#include "base/memory.h"

#include "base/checked.h"
#include "base/files/file.h"
#include "base/sizes.h"
#include "base/threads/interrupt.h"
#include "base/threads/thread.h"
#include "shm/segment.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Claims of this much in all pass between two looks at the limits. */
#define UNCHECKED_BYTES (8 * MIB)
/* Kept free for those, and for the small allocations that claim nothing. */
#define RESERVE_BYTES (16 * MIB)
/* Page tables and the like cost up to this fraction of the pages. */
#define OVERHEAD_DIVISOR 128
#define SMALLEST_PAGE_BYTES 4096
/* From this size on, one system call is cheaper than the faults. */
#define POPULATED_BYTES MIB
/* Some milliseconds of page faults. */
#define FAULTED_PIECE_BYTES (16 * MIB)
#define REMEDY "; make room, or raise that limit"

static atomic_size_t unsettled_bytes;
static atomic_size_t unchecked_bytes;

/* What the last look at the limits found. `left` also follows what was taken and freed since. */
static struct {
    _Atomic int64_t left;
    atomic_size_t limit;
    _Atomic(const char *) name;
} known = {.left = INT64_MAX / 2};

struct kernel_file {
    char text[8192]; /* empty if it cannot be read */
};

static void read_kernel_file(const char *folder, const char *name, struct kernel_file *file)
{
    char path[PATH_MAX];
    *file->text = '\0';
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path)
        file_read_start(path, file->text, sizeof file->text);
}

/* The number after `key`, or 0. */
static size_t number_after(const struct kernel_file *file, const char *key)
{
    const char *found = strstr(file->text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void tighten(struct memory_room *room, const char *name, size_t limit, size_t used)
{
    size_t left = used < limit ? limit - used : 0;
    if (left < room->left)
        *room = (struct memory_room){left, limit, name};
}

static void consider_host(const char *root, struct memory_room *room)
{
    struct kernel_file file;
    read_kernel_file(root, "proc/meminfo", &file);
    size_t total = number_after(&file, "MemTotal:") + number_after(&file, "SwapTotal:");
    size_t available = number_after(&file, "MemAvailable:");
    size_t left = available + number_after(&file, "SwapFree:");
    if (available && left <= total)
        tighten(room, "the host's memory", total << 10, (total - left) << 10);
}

static const struct cgroup_version {
    const char *controllers; /* in /proc/self/cgroup */
    const char *mount;
    const char *limit, *usage;
    const char *caches[3]; /* in memory.stat: what the kernel drops before it kills */
} cgroup_versions[] = {
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     {"\nactive_file ", "\ninactive_file ", "\nslab_reclaimable "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

static void consider_cgroup(const struct cgroup_version *version, const char *folder,
                            struct memory_room *room)
{
    struct kernel_file file;
    read_kernel_file(folder, version->limit, &file);
    size_t limit = number_after(&file, ""); /* 0 for "max" */
    if (limit == 0 || limit > SIZE_MAX / 4)
        return;
    read_kernel_file(folder, version->usage, &file);
    size_t used = number_after(&file, ""), cached = 0;
    read_kernel_file(folder, "memory.stat", &file);
    for (size_t i = 0; i < COUNT_OF(version->caches) && version->caches[i]; i++)
        cached += number_after(&file, version->caches[i]);
    tighten(room, "the cgroup's memory limit", limit, cached < used ? used - cached : 0);
}

/* A limit above ours binds too. A container may see only the root, which is then its own. */
static void consider_cgroups(const char *root, struct memory_room *room)
{
    struct kernel_file file;
    read_kernel_file(root, "proc/self/cgroup", &file);
    for (size_t i = 0; i < COUNT_OF(cgroup_versions); i++) {
        const struct cgroup_version *version = &cgroup_versions[i];
        const char *path = strstr(file.text, version->controllers);
        if (!path)
            continue;
        path += strlen(version->controllers);
        char folder[PATH_MAX / 2];
        size_t top = strlen(root) + strlen(version->mount);
        snprintf(folder, sizeof folder, "%s%s%.*s/", root, version->mount, (int)strcspn(path, "\n"),
                 path);
        for (char *end; (end = strrchr(folder, '/')) && (size_t)(end - folder) >= top;) {
            *end = '\0';
            consider_cgroup(version, folder, room);
        }
    }
}

struct memory_room memory_room(const char *root)
{
    struct memory_room room = {.left = SIZE_MAX};
    consider_host(root, &room);
    consider_cgroups(root, &room);
    return room;
}

static struct memory_room look(void)
{
    struct memory_room room = memory_room("");
    if (room.name) {
        atomic_store(&known.name, room.name);
        atomic_store(&known.limit, room.limit);
        atomic_store(&known.left, (int64_t)room.left);
    }
    return room;
}

void memory_survey(void)
{
    look();
}

static struct memory_room known_room(void)
{
    int64_t left = atomic_load(&known.left);
    const char *name = atomic_load(&known.name);
    size_t room = left > 0 ? (size_t)left : 0;
    return (struct memory_room){name ? room : SIZE_MAX, atomic_load(&known.limit), name};
}

static bool fits_unchecked(size_t bytes)
{
    if (bytes <= UNCHECKED_BYTES &&
        atomic_fetch_add(&unchecked_bytes, bytes) + bytes <= UNCHECKED_BYTES)
        return true;
    atomic_store(&unchecked_bytes, 0);
    return false;
}

int memory_claim(size_t bytes, struct error *error)
{
    if (bytes > PTRDIFF_MAX / 16)
        return fail(error, -ENOMEM, "out of memory for %s", size_text(bytes).text);
    size_t others = atomic_fetch_add(&unsettled_bytes, bytes);
    bool is_worker = thread_is(THREAD_WORKER);
    if (!is_worker && fits_unchecked(bytes))
        return 0;
    struct memory_room room = is_worker ? known_room() : look();
    size_t kept = RESERVE_BYTES + bytes / OVERHEAD_DIVISOR + others;
    if (range_fits(kept, bytes, room.left))
        return 0;
    atomic_fetch_sub(&unsettled_bytes, bytes);
    /* Else small claims would go on passing. */
    if (room.left < RESERVE_BYTES + UNCHECKED_BYTES)
        atomic_store(&unchecked_bytes, UNCHECKED_BYTES);
    size_t taken = RESERVE_BYTES + others;
    return fail(error, -ENOMEM, "out of memory for %s: %s of %s leaves %s" REMEDY,
                size_text(bytes).text, room.name, size_text(room.limit).text,
                size_text(taken < room.left ? room.left - taken : 0).text);
}

void memory_settle(size_t bytes)
{
    atomic_fetch_sub(&known.left, (int64_t)bytes);
    atomic_fetch_sub(&unsettled_bytes, bytes);
}

int memory_check(size_t bytes, struct error *error)
{
    int status = memory_claim(bytes, error);
    if (status == 0)
        atomic_fetch_sub(&unsettled_bytes, bytes);
    return status;
}

static int fault_in_piece(char *memory, size_t bytes)
{
    size_t skipped = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    if (bytes >= POPULATED_BYTES) {
        if (madvise(memory - skipped, skipped + bytes, MADV_POPULATE_WRITE) == 0)
            return 0;
        if (errno != EINVAL) /* which is Linux before 5.14 */
            return -ENOMEM;
    }
    for (size_t at = 0; at < bytes; at += SMALLEST_PAGE_BYTES)
        ((volatile char *)memory)[at] = 0;
    return 0;
}

int memory_fault_in(void *memory, size_t bytes)
{
    int status = 0;
    for (size_t at = 0; at < bytes && status == 0; at += FAULTED_PIECE_BYTES) {
        size_t piece = bytes - at < FAULTED_PIECE_BYTES ? bytes - at : FAULTED_PIECE_BYTES;
        status = at ? interrupt_check(NULL) : 0;
        if (status == 0)
            status = fault_in_piece((char *)memory + at, piece);
    }
    return status;
}

int memory_allocate(size_t bytes, void **memory, struct error *error)
{
    int status = memory_claim(bytes, error);
    if (status < 0)
        return status;
    void *fresh = NULL;
    size_t in_huge_pages = bytes - bytes % HUGE_PAGE_BYTES;
    size_t alignment = in_huge_pages ? HUGE_PAGE_BYTES : TENSOR_ALIGNMENT;
    status = posix_memalign(&fresh, alignment, bytes ? bytes : 1) == 0 ? 0 : -ENOMEM;
    if (status == 0 && in_huge_pages)
        madvise(fresh, in_huge_pages, MADV_HUGEPAGE);
    if (status == 0)
        status = memory_fault_in(fresh, bytes);
    memory_settle(bytes);
    if (status == 0) {
        *memory = fresh;
        return 0;
    }
    memory_free(fresh, bytes);
    if (status == -ECANCELED)
        return fail(error, status, INTERRUPTED);
    error_set(error, "out of memory for %s", size_text(bytes).text);
    memory_name_cap(error);
    return status;
}

void memory_free(void *memory, size_t bytes)
{
    free(memory);
    atomic_fetch_add(&known.left, (int64_t)bytes);
}

void memory_name_cap(struct error *error)
{
    struct rlimit cap;
    if (error && !strstr(error->message, REMEDY) && getrlimit(RLIMIT_AS, &cap) == 0 &&
        cap.rlim_cur != RLIM_INFINITY)
        error_append(error, ", under the address-space limit (ulimit -v) of %s" REMEDY,
                     size_text(cap.rlim_cur).text);
}
