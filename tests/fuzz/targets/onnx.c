/* ONNX models: load, then run. Metadata under the key of a model option gives that option. */
#include "target.h"

#include "mutate/onnx_tree.h"
#include "targets/model_run.h"

#include <stdlib.h>
#include <string.h>

static char *copy_text(const struct part *part)
{
    char *text = part && part->value.size
                     ? strndup((const char *)part->value.data, part->value.size)
                     : strdup("");
    require(text);
    return text;
}

static void read_options(struct bytes input, struct model_options *options)
{
    parts_clear();
    struct part *root = parts_read(input);
    for (struct part *entry = part_child(root, MODEL_METADATA); entry; entry = entry->next) {
        char *key = copy_text(part_child(entry, ENTRY_KEY));
        char *value = copy_text(part_child(entry, ENTRY_VALUE));
        if (!strcmp(key, "state") || !strcmp(key, "window") || !strcmp(key, "planner"))
            model_options_set(options, key, value, NULL);
        free(key);
        free(value);
    }
}

/* Every external file is the model's own. */
static int give_external(void *context, const char *name, struct bytes *contents,
                         struct error *error)
{
    *contents = *(const struct bytes *)context;
    return *name ? 0 : fail(error, -EINVAL, "a file has no name");
}

static void run_onnx(struct bytes input)
{
    struct model_options options = {0};
    read_options(input, &options);
    model_run(&(struct model_source){input, give_external, &input}, &options);
    model_options_free(&options);
}

const struct fuzz_target onnx_target = {"onnx", .run = run_onnx, .mutate = mutate_onnx,
                                        .cross = cross_onnx};
