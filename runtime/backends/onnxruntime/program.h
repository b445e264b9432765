/* What the parts of the ONNX Runtime backend share. */
#pragma once

#include "backends/onnxruntime/api.h"
#include "backends/onnxruntime/parts.h"
#include "container/backend.h"

struct ort_program {
    struct program base;
    struct model_parts parts;
    OrtSessionOptions *options;
    const char **input_names;
    const char **output_names;
    bool *is_written_in_place; /* for each output */

    /* What load() made to learn the outputs. The first fold takes it, if its model is the same. */
    struct bytes first_model;
    OrtSession *first_session;
};

struct ort_executable {
    const struct ort_program *program;
    OrtSession *session;
};

/* The type, and the shape with RINGSIDE_DYNAMIC for what is not known. Rank 0 can mean that too. */
int ort_describe_tensor(const OrtTensorTypeAndShapeInfo *info, ringside_type *type,
                        ringside_shape *shape, struct error *error);

int ort_create_instance(struct program *program, int node, struct instance **result,
                        struct error *error);
void ort_destroy_instance(struct instance *base);
int ort_run(const struct executable *base, struct instance *base_instance, const struct run *run);
