/* Code for another CPU would end the whole runtime with SIGILL, so it is never loaded. */
#include "backends/aoti/package.h"
#include "base/checked.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#define REMEDY "; export it again on a machine like this one"
#define SPACES " \t\n"

/* PyTorch's names of instruction sets, where they are not those of /proc/cpuinfo. */
static const struct {
    const char *name;
    const char *flags;
} aliases[] = {
    {"AVX512", "avx512f avx512bw avx512dq avx512vl"},
    {"AVX2", "avx2 fma f16c"},
    {"NEON", "asimd"},
    {"SVE128", "sve"},
    {"SVE256", "sve"},
    {"DEFAULT", ""},
    {"INVALID_VEC_ISA", ""},
};

/* Moves `*word` to the start of the next word, and gives its length. */
static size_t next_word(const char **word)
{
    *word += strspn(*word, SPACES);
    return strcspn(*word, SPACES);
}

static bool has_word(const char *words, const char *wanted, size_t wanted_length)
{
    for (size_t length; (length = next_word(&words)); words += length)
        if (length == wanted_length && strncasecmp(words, wanted, length) == 0)
            return true;
    return false;
}

static int check_flags(const char *needed, const char *flags, struct error *error)
{
    for (size_t length; (length = next_word(&needed)); needed += length)
        if (!has_word(flags, needed, length))
            return fail(error, -ENOTSUP,
                        "the package was compiled for a CPU with %.*s, which this one lacks" REMEDY,
                        (int)length, needed);
    return 0;
}

static int check_instruction_sets(const char *names, const char *flags, struct error *error)
{
    int status = 0;
    for (size_t length; status == 0 && (length = next_word(&names)); names += length) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)length, names);
        const char *needed = name;
        for (size_t i = 0; i < COUNT_OF(aliases); i++)
            if (strcasecmp(aliases[i].name, name) == 0)
                needed = aliases[i].flags;
        status = check_flags(needed, flags, error);
    }
    return status;
}

static int check_cpu(const struct package *package, struct error *error)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    int status = file ? 0 : system_error();
    if (status < 0)
        return fail_system(error, status, "cannot check the package's CPU against /proc/cpuinfo");
    char *line = NULL;
    size_t size = 0;
    bool found = false;
    while (!found && getline(&line, &size, file) > 0)
        found = strncmp(line, "flags", strlen("flags")) == 0 ||
                strncmp(line, "Features", strlen("Features")) == 0;
    fclose(file);
    const char *flags = found ? line : "";
    status = check_instruction_sets(package_text(package, "AOTI_CPU_ISA"), flags, error);
    if (status == 0)
        status = check_flags(package_text(package, "ringside.cpu_flags"), flags, error);
    free(line);
    return status;
}

int package_check_platform(const struct package *package, struct error *error)
{
    struct utsname host;
    uname(&host);
    const struct {
        const char *key;
        const char *ours;
    } facts[] = {
        {"AOTI_DEVICE_KEY", "cpu"}, {"AOTI_PLATFORM", "linux"}, {"AOTI_MACHINE", host.machine}};
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        const char *theirs = package_text(package, facts[i].key);
        if (*theirs && strcasecmp(theirs, facts[i].ours) != 0)
            return fail(error, -ENOTSUP,
                        "the package was compiled for %s, not %s; export it again for the CPU of a "
                        "machine like this one",
                        theirs, facts[i].ours);
    }
    return check_cpu(package, error);
}
