#include "allocations.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

/* The default model allocates on a thread's first use. */
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

static struct allocation_ledger *ledger;
static PER_THREAD int64_t calls;
static PER_THREAD atomic_llong *entry;

__attribute__((constructor)) static void map_ledger(void)
{
    int fd = open(ALLOCATION_LEDGER, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ledger == MAP_FAILED)
        abort();
    close(fd);
}

static void count_call(void)
{
    calls++;
    if (ledger && !entry) {
        int index = ledger->thread_count++;
        if (index >= LEDGER_THREADS)
            abort();
        ledger->threads[index].thread = gettid();
        entry = &ledger->threads[index].calls;
    }
    if (entry)
        ++*entry;
}

int64_t own_allocations(void)
{
    return calls;
}

void *malloc(size_t size)
{
    count_call();
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count_call();
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    count_call();
    return __libc_realloc(ptr, size);
}

void *memalign(size_t alignment, size_t size)
{
    count_call();
    return __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
