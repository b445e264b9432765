/* What is left of the host's and the cgroups' memory, in made-up /proc and /sys trees. */
#include "base/memory.h"
#include "base/sizes.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char root[] = "/tmp/ringside-memory-XXXXXX";

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + sizeof root; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void make_host(void)
{
    cr_assert(mkdtemp(root));
    put("proc/meminfo", "MemTotal: 8388608 kB\nMemFree: 1024 kB\nMemAvailable: 4194304 kB\n"
                        "SwapTotal: 2097152 kB\nSwapFree: 1048576 kB\n");
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_host(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void expect_room(const char *name, size_t limit, size_t left)
{
    struct memory_room room = memory_room(root);
    cr_assert(room.name && strstr(room.name, name));
    cr_assert_eq(room.limit, limit);
    cr_assert_eq(room.left, left);
}

TestSuite(memory, .init = make_host, .fini = remove_host);

Test(memory, without_a_limit_the_host_binds)
{
    put("proc/self/cgroup", "0::/service\n");
    put("sys/fs/cgroup/service/memory.max", "max\n");
    expect_room("host", 10 * GIB, 5 * GIB);
}

Test(memory, nothing_is_refused_where_nothing_is_known)
{
    put("proc/meminfo", "");
    cr_assert_eq(memory_room(root).left, SIZE_MAX);
}

Test(memory, the_tightest_cgroup_binds_and_its_page_cache_is_free)
{
    put("proc/self/cgroup", "0::/slice/service\n");
    put("sys/fs/cgroup/slice/service/memory.max", "1073741824\n");
    put("sys/fs/cgroup/slice/service/memory.current", "1073741824\n");
    put("sys/fs/cgroup/slice/service/memory.stat",
        "anon 1\nshmem 536870912\ninactive_file 1048576\nactive_file 2097152\n");
    expect_room("cgroup", GIB, 3 * MIB);
    put("sys/fs/cgroup/slice/memory.max", "2147483648\n");
    put("sys/fs/cgroup/slice/memory.current", "2146435072\n");
    expect_room("cgroup", 2 * GIB, MIB);
}

Test(memory, a_container_sees_its_version_1_cgroup_as_the_root)
{
    put("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f2e\n0::/\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "536870912\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 5\ntotal_inactive_file 1048576\n");
    expect_room("cgroup", GIB, 513 * MIB);
}

Test(memory, claims_that_are_not_yet_touched_add_up)
{
    size_t most = memory_room("").left / 4 * 3;
    struct error error;
    cr_assert_eq(memory_claim(most, &error), 0, "%s", error.message);
    cr_assert_eq(memory_claim(most, &error), -ENOMEM);
    memory_settle(most);
    cr_assert_eq(memory_check(most, &error), 0, "%s", error.message);
}
