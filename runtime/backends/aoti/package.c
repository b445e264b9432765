#include "backends/aoti/package.h"

#include "base/files/file.h"
#include "base/json.h"
#include "formats/archive.h"
#include "shm/tensor.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define MODEL_FOLDER "*data/aotinductor/*/"

/* How many entries match, and one of them. */
static size_t find_entries(zip_t *archive, const char *pattern, zip_uint64_t *index)
{
    size_t count = 0;
    for (zip_int64_t i = zip_get_num_entries(archive, 0); i-- > 0;) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, ZIP_FL_ENC_RAW);
        if (name && fnmatch(pattern, name, 0) == 0) {
            *index = (zip_uint64_t)i;
            count++;
        }
    }
    return count;
}

static int read_object(zip_t *archive, zip_uint64_t index, json_t **object, struct error *error)
{
    struct bytes text;
    int status = archive_read(archive, index, &text, error);
    if (status < 0)
        return status;
    status = json_parse(text.data, text.size, 0, object, error);
    bytes_free(&text);
    if (status == -ENOMEM || json_is_object(*object))
        return status;
    return fail(error, -EINVAL, "the package is damaged: %s is no JSON object; export it again",
                zip_get_name(archive, index, ZIP_FL_ENC_RAW));
}

/* Operators without a C entry in libtorch go through a "proxy executor", which only C++ can make.
 */
static int refuse_proxied_operators(zip_t *archive, struct error *error)
{
    zip_uint64_t index;
    if (!find_entries(archive, MODEL_FOLDER "*.wrapper.json", &index))
        return 0;
    json_t *proxied = NULL;
    int status = read_object(archive, index, &proxied, error);
    const json_t *first = json_array_get(json_object_get(proxied, "nodes"), 0);
    const char *name = json_text_in(json_object_get(first, "node"), "target");
    if (status == 0 && first)
        status = fail(error, -ENOTSUP,
                      "the package calls %s through PyTorch's proxy executor, which is not "
                      "supported; export the module without that operator, or as ONNX",
                      name ? name : "an operator");
    json_decref(proxied);
    return status;
}

/* A tuned product of an older PyTorch gives each thread its share by number, so with fewer threads
 * than it was compiled for it would leave the rest undone. */
static int refuse_fixed_threads(zip_t *archive, struct error *error)
{
    static const char sign[] = "const int tid = omp_get_thread_num();";
    zip_uint64_t index;
    if (!getenv("OMP_THREAD_LIMIT") || !find_entries(archive, MODEL_FOLDER "*.kernel.cpp", &index))
        return 0;
    struct bytes source;
    int status = archive_read(archive, index, &source, error);
    if (status < 0)
        return status;
    if (memmem(source.data, source.size, sign, strlen(sign)))
        status = fail(error, -ENOTSUP,
                      "the package's matrix products need several threads, and it gets one; export "
                      "it with the Inductor option cpp.threads set to 1");
    bytes_free(&source);
    return status;
}

static int read_entries(zip_t *archive, struct package *package, struct error *error)
{
    zip_uint64_t code;
    zip_uint64_t metadata;
    size_t count = find_entries(archive, MODEL_FOLDER "*.wrapper.so", &code);
    if (count > 1)
        return fail(error, -ENOTSUP, "the package holds %zu models; export each on its own", count);
    if (count == 0 || !find_entries(archive, MODEL_FOLDER "*wrapper_metadata.json", &metadata))
        return fail(error, -EINVAL,
                    "the package has no %s: it is damaged, holds only sources or is for another "
                    "system; export it with ringside.export_aoti() on Linux",
                    count ? "metadata" : "compiled code (*.wrapper.so)");
    int status = read_object(archive, metadata, &package->metadata, error);
    if (status == 0)
        status = package_check_platform(package, error);
    if (status == 0)
        status = refuse_proxied_operators(archive, error);
    if (status == 0)
        status = refuse_fixed_threads(archive, error);
    return status < 0 ? status : archive_read(archive, code, &package->code, error);
}

int package_read(struct bytes contents, struct package *package, struct error *error)
{
    *package = (struct package){0};
    zip_t *archive;
    int status = archive_open(contents, &archive, error);
    if (status < 0)
        return status;
    status = read_entries(archive, package, error);
    zip_discard(archive);
    return status;
}

void package_free(struct package *package)
{
    bytes_free(&package->code);
    json_decref(package->metadata);
}

const char *package_text(const struct package *package, const char *key)
{
    const char *text = json_text_in(package->metadata, key);
    return text ? text : "";
}

/* A value that holds a JSON array, for json_decref(); NULL, and 0, if there is none. */
static int package_list(const struct package *package, const char *key, json_t **list,
                        struct error *error)
{
    const char *text = package_text(package, key);
    if (json_parse(text, strlen(text), 0, list, error) == -ENOMEM)
        return -ENOMEM;
    if (!*text || json_is_array(*list))
        return 0;
    json_decref(*list);
    *list = NULL;
    return fail(error, -EINVAL, "the package's \"%s\" is no JSON array; export it again", key);
}

int package_declarations(const struct package *package, const char *key, struct declarations *list,
                         struct error *error)
{
    json_t *texts;
    int status = package_list(package, key, &texts, error);
    for (size_t i = 0; status == 0 && i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        status = declarations_add(list, text ? text : "", error);
    }
    json_decref(texts);
    return status < 0 ? fail_within(error, status, "the package's metadata") : 0;
}

int package_state_dict(const struct package *package, struct declarations *list, json_t **entries,
                       struct error *error)
{
    int status = package_list(package, "ringside.state_dict", entries, error);
    for (size_t i = 0; status == 0 && i < json_array_size(*entries); i++) {
        const char *text = json_text_in(json_array_get(*entries, i), "tensor");
        status = declarations_add(list, text ? text : "", error);
        if (status == 0 && shape_is_dynamic(&list->tensors[i].shape))
            status = fail(error, -EINVAL, "\"%s\" is dynamic", text);
    }
    return status < 0 ? fail_within(error, status, "the package's state_dict") : 0;
}
