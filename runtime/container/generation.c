#include "container/generation.h"

#include "base/checked.h"
#include "base/pages.h"
#include "base/references.h"

#include <stdlib.h>
#include <string.h>

static bool blob_size(const struct program *program, void *const *borrowed, size_t *size)
{
    *size = 0;
    for (size_t i = 0; i < program->constant_count; i++) {
        if (borrowed && borrowed[i])
            continue;
        if (!checked_add(*size, program->constants[i].tensor.bytes, size) ||
            !checked_align(*size, TENSOR_ALIGNMENT, size))
            return false;
    }
    return true;
}

static void assign_addresses(const struct program *program, void *const *borrowed, char *blob,
                             void **constants)
{
    size_t offset = 0;
    for (size_t i = 0; i < program->constant_count; i++) {
        constants[i] = borrowed && borrowed[i] ? borrowed[i] : blob + offset;
        if (constants[i] == blob + offset)
            checked_align(offset + program->constants[i].tensor.bytes, TENSOR_ALIGNMENT, &offset);
    }
}

static int create_blob(struct generation *generation, void *const *borrowed,
                       const struct blob_home *home, struct error *error)
{
    const struct program *program = generation->model->program;
    size_t size;
    if (!blob_size(program, borrowed, &size))
        return fail(error, -ENOMEM, "the constants are too large to address");
    generation->constants = calloc(program->constant_count + 1, sizeof *generation->constants);
    if (!generation->constants)
        return fail_memory(error);
    int status = segment_create(size, home->kind, &generation->blob);
    if (status < 0)
        return fail_system(error, status, "cannot get %zu bytes of shared memory for the weights",
                           size);
    generation->node = home->node;
    pages_prefer_node(generation->blob.base, size, home->node);
    pages_collapse(generation->blob.base, size);
    assign_addresses(program, borrowed, generation->blob.base, generation->constants);
    return 0;
}

int generation_create(struct compiled_model *model, void *const *borrowed,
                      const struct blob_home *home, struct generation **generation_out,
                      struct error *error)
{
    struct generation *generation = calloc(1, sizeof *generation);
    if (!generation)
        return fail_memory(error);
    atomic_init(&generation->references, 1);
    generation->model = compiled_model_retain(model);
    int status = create_blob(generation, borrowed, home, error);
    if (status < 0)
        generation_release(generation);
    else
        *generation_out = generation;
    return status;
}

int generation_load(const struct backend_choice *choice, const struct model_source *source,
                    const struct model_options *options, const struct blob_home *home,
                    struct generation **generation_out, struct error *error)
{
    struct compiled_model *model;
    int status = compiled_model_create(choice, source, options, &model, error);
    if (status < 0)
        return status;
    struct generation *generation = NULL;
    status = generation_create(model, NULL, home, &generation, error);
    if (status == 0)
        status = model->backend->read_weights(model->program, generation->constants, error);
    compiled_model_release(model);
    if (status < 0)
        generation_release(generation);
    else
        *generation_out = generation;
    return status;
}

static void replica_destroy(const struct backend *backend, struct replica *replica)
{
    if (replica->executable)
        backend->destroy_executable(replica->executable);
    if (replica->pages) {
        pages_free(replica->pages, replica->page_bytes);
        free(replica->constants);
    }
    free(replica);
}

static int copy_weights(const struct generation *generation, struct replica *replica,
                        struct error *error)
{
    const struct program *program = generation->model->program;
    void **constants = calloc(program->constant_count + 1, sizeof *constants);
    int status = constants && blob_size(program, NULL, &replica->page_bytes)
                     ? pages_allocate(replica->page_bytes, replica->node, &replica->pages, error)
                     : fail_memory(error);
    if (status < 0) {
        free(constants);
        return status;
    }
    replica->constants = constants;
    assign_addresses(program, NULL, replica->pages, constants);
    for (size_t i = 0; i < program->constant_count; i++)
        if (program->constants[i].kind != CONSTANT_FOLDED)
            memcpy(constants[i], generation->constants[i], program->constants[i].tensor.bytes);
    return 0;
}

static int add_replica(struct generation *generation, int node, struct error *error)
{
    const struct compiled_model *model = generation->model;
    struct replica *replica = calloc(1, sizeof *replica);
    if (!replica)
        return fail_memory(error);
    *replica = (struct replica){generation->replicas, node, .constants = generation->constants};
    struct executable *executable = NULL;
    int status = generation->replicas ? copy_weights(generation, replica, error) : 0;
    if (status == 0)
        status = model->backend->fold(model->program, replica->constants, &executable, error);
    if (status < 0) {
        replica_destroy(model->backend, replica);
        return status;
    }
    replica->executable = executable;
    generation->replicas = replica;
    return 0;
}

int generation_fold(struct generation *generation, struct error *error)
{
    int status = generation->replicas ? 0 : add_replica(generation, generation->node, error);
    if (status == 0)
        atomic_store(&generation->folded, true);
    return status;
}

int generation_replica(struct generation *generation, int node, const struct replica **replica_out,
                       struct error *error)
{
    int status = generation_fold(generation, error);
    if (status < 0)
        return status;
    for (const struct replica *replica = generation->replicas; replica; replica = replica->next) {
        if (replica->node == node || node == ANY_NODE) {
            *replica_out = replica;
            return 0;
        }
    }
    status = add_replica(generation, node, error);
    if (status == 0)
        *replica_out = generation->replicas;
    return status;
}

bool generation_blob_holds(const struct generation *generation, size_t constant)
{
    uintptr_t offset =
        (uintptr_t)generation->constants[constant] - (uintptr_t)generation->blob.base;
    return range_fits(offset, generation->model->program->constants[constant].tensor.bytes,
                      generation->blob.size);
}

struct generation *generation_retain(struct generation *generation)
{
    if (generation)
        reference_add(&generation->references);
    return generation;
}

void generation_release(struct generation *generation)
{
    if (!generation || !reference_drop(&generation->references))
        return;
    for (struct replica *replica = generation->replicas, *next; replica; replica = next) {
        next = replica->next;
        replica_destroy(generation->model->backend, replica);
    }
    segment_destroy(&generation->blob);
    segment_destroy(&generation->borrowed);
    compiled_model_release(generation->model);
    free(generation->constants);
    free(generation->source);
    free(generation);
}
