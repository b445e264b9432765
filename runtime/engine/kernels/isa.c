#include "engine/kernels/isa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum isa isa_in_use;

const char *isa_name(enum isa isa)
{
    static const char *const names[ISA_COUNT] = {
        [ISA_GENERIC] = "generic",
        [ISA_NEON] = "neon",
        [ISA_AVX2] = "avx2",
        [ISA_AVX512] = "avx512",
    };
    return names[isa];
}

bool isa_available(enum isa isa)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (isa == ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == ISA_NEON)
        return true;
#endif
    return isa == ISA_GENERIC;
}

static enum isa widest_available(void)
{
    enum isa isa = ISA_COUNT - 1;
    while (!isa_available(isa))
        isa--;
    return isa;
}

/* Gives ISA_COUNT for an unknown name. */
static enum isa requested(const char *name)
{
    if (!name || !*name)
        return widest_available();
    enum isa isa = 0;
    while (isa < ISA_COUNT && strcmp(name, isa_name(isa)) != 0)
        isa++;
    return isa;
}

__attribute__((constructor)) static void choose_isa(void)
{
    enum isa isa = requested(getenv("RINGSIDE_ISA"));
    isa_in_use = isa < ISA_COUNT && isa_available(isa) ? isa : widest_available();
}

int isa_check(struct error *error)
{
    const char *name = getenv("RINGSIDE_ISA");
    enum isa isa = requested(name);
    if (isa < ISA_COUNT && isa_available(isa))
        return 0;

    char choices[64] = "";
    size_t length = 0;
    for (enum isa choice = 0; choice < ISA_COUNT; choice++)
        if (isa_available(choice))
            length += snprintf(choices + length, sizeof choices - length, "%s%s",
                               length ? ", " : "", isa_name(choice));
    /* Not fail(): this folder links against nothing but libc and libm. */
    if (error)
        snprintf(error->message, sizeof error->message,
                 "RINGSIDE_ISA is '%.64s', which %s; unset it or use one of: %s", name,
                 isa == ISA_COUNT ? "is no instruction set" : "this processor lacks", choices);
    return isa == ISA_COUNT ? -EINVAL : -ENOTSUP;
}
