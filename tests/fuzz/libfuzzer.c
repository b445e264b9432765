/* The targets under libFuzzer: fuzz --target=NAME [-FLAG=VALUE]... [FOLDER|FILE]... */
#include "target.h"

#include <string.h>

#define TARGET_FLAG "--target="

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *name = "";
    for (int i = 1; i < *argc; i++)
        if (strncmp((*argv)[i], TARGET_FLAG, strlen(TARGET_FLAG)) == 0)
            name = (*argv)[i] + strlen(TARGET_FLAG);
    target = target_start(name);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run((struct bytes){data, size});
    return 0;
}

void mutate_bytes(struct mutation *mutation)
{
    if (mutation->capacity)
        mutation->size = LLVMFuzzerMutate(mutation->data, mutation->size, mutation->capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    random_seed(seed);
    struct mutation mutation = {data, size, capacity};
    target->mutate(&mutation);
    return mutation.size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed)
{
    random_seed(seed);
    struct mutation mutation = {out, 0, capacity};
    replace_bytes(&mutation, 0, 0, first, first_size);
    (target->cross ? target->cross : cross_lines)(&mutation, (struct bytes){second, second_size});
    return mutation.size;
}
