#include "model/files.h"

#include "backends/choice.h"
#include "base/files/file.h"
#include "base/json.h"
#include "base/pages.h"
#include "container/costs.h"
#include "container/trial/seeded.h"
#include "formats/archive.h"
#include "formats/format.h"
#include "formats/onnx/declaration.h"
#include "model/report.h"
#include "shm/paths.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* A file_opener whose context is the model's path. */
static int open_external_by_path(void *model_path, const char *name)
{
    return open_beside_model(model_path, name);
}

static int refuse_size(const struct model_files *files, const char *problem, struct error *error)
{
    return fail(error, -ENOSPC, "%s more than the size-limit of %s" RAISE_IT, problem,
                size_text(files->size_limit).text);
}

static int copy_file(struct model_files *files, int fd, struct bytes *contents, struct error *error)
{
    int status = file_read_up_to(fd, files->size_limit - files->size, contents, error);
    if (status == -EFBIG)
        return refuse_size(files, files->size ? "the model's files take" : "it takes", error);
    if (status == 0)
        files->size += contents->size;
    return status;
}

static bool is_archive(struct bytes contents)
{
    enum file_format format;
    return format_detect(contents, &format, NULL) == 0 && format_is_zip(format);
}

int model_files_copy(struct model_files *files, int fd, const struct model_options *options,
                     struct error *error)
{
    files->size_limit = model_limits(options).size;
    int status = copy_file(files, fd, &files->contents, error);
    if (status < 0 || !is_archive(files->contents))
        return status;
    size_t unpacked;
    status = archive_unpacked_size(files->contents, &unpacked, error);
    if (status == 0 && unpacked > files->size_limit)
        status = refuse_size(files, "it unpacks to", error);
    if (status < 0)
        bytes_free(&files->contents);
    return status;
}

int model_files_read(const char *path, const struct model_options *options,
                     struct model_files *files, struct error *error)
{
    *files = (struct model_files){
        .name = path, .open_external = open_external_by_path, .context = (char *)path};
    int fd = file_open(AT_FDCWD, path, error);
    if (fd < 0)
        return fd;
    int status = model_files_copy(files, fd, options, error);
    close(fd);
    return status < 0 ? fail_within(error, status, "%s", path) : 0;
}

static int read_external(struct model_files *files, struct external_file *file, struct error *error)
{
    int fd = files->open_external ? files->open_external(files->context, file->name) : -ENOENT;
    if (fd == -EXDEV)
        return fail(error, -EINVAL, "external data \"%s\" lies outside the model's folder",
                    file->name);
    if (fd == -ENOENT)
        return fail(error, -EINVAL, "external data \"%s\" is missing; it belongs beside the model",
                    file->name);
    if (fd < 0)
        return fail_system(error, fd, "cannot open external data \"%s\"", file->name);
    int status = copy_file(files, fd, &file->contents, error);
    close(fd);
    return status < 0 ? fail_within(error, status, "external data \"%s\"", file->name) : 0;
}

/* Copies a file that the model names, unless that is done. */
static int give_external(void *context, const char *name, struct bytes *contents,
                         struct error *error)
{
    struct model_files *files = context;
    struct external_file **link = &files->externals;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        size_t name_size = strlen(name) + 1;
        struct external_file *file = calloc(1, sizeof *file + name_size);
        if (!file)
            return fail_memory(error);
        memcpy(file->name, name, name_size);
        int status = read_external(files, file, error);
        if (status < 0) {
            free(file);
            return status;
        }
        *link = file;
    }
    *contents = (*link)->contents;
    return 0;
}

struct model_source model_files_source(struct model_files *files)
{
    return (struct model_source){files->contents, give_external, files};
}

static bool is_named_as_code(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') : path;
    const char *extension = strrchr(name, '.');
    return extension && (strcasecmp(extension, ".pt2") == 0 || strcmp(extension, ".so") == 0 ||
                         strstr(name, ".so."));
}

/* Formats go by contents, but nobody expects model.onnx to run as a program. */
static int refuse_disguised_code(const struct model_files *files,
                                 const struct model_options *options, struct error *error)
{
    const char *backend = model_option(options, "backend", 0);
    if (!files->name || is_named_as_code(files->name) || (backend && strcmp(backend, "auto") != 0))
        return 0;
    enum file_format format;
    int status = format_detect(files->contents, &format, error);
    if (status < 0 || (format != FORMAT_SHARED_LIBRARY && format != FORMAT_TORCH_PACKAGE))
        return status;
    bool is_plugin = format == FORMAT_SHARED_LIBRARY;
    return fail(error, -EINVAL,
                "it is %s, and loading it would run its code; if you trust it, name it *.%s or "
                "give --backend %s",
                format_name(format), is_plugin ? "so" : "pt2", is_plugin ? "plugin" : "aoti");
}

static int note_declaration(struct bytes contents, struct compiled_model *model,
                            struct error *error)
{
    enum file_format format;
    int status = format_detect(contents, &format, error);
    if (status < 0 || format != FORMAT_ONNX)
        return status;
    model->onnx = onnx_declaration(contents);
    return model->onnx ? 0 : fail_memory(error);
}

static int write_all(int fd, const void *context, struct error *error)
{
    const struct model_files *files = context;
    int status = file_write(fd, files->contents.data, files->contents.size, error);
    for (struct external_file *file = files->externals; file && status == 0; file = file->next)
        status = file_write(fd, file->contents.data, file->contents.size, error);
    return status;
}

/* A model that cannot be kept still serves; the recorder says that it lacks it. */
static void keep_for_recordings(const struct model_files *files, struct spool *spool,
                                struct compiled_model *model)
{
    size_t bytes = files->contents.size;
    model->file_list = json_pack("[{sn so}]", "name", "bytes", report_number(bytes));
    for (const struct external_file *file = files->externals; file; file = file->next) {
        bytes += file->contents.size;
        model->file_list =
            json_append(model->file_list, json_pack("{so so}", "name", json_text(file->name),
                                                    "bytes", report_number(file->contents.size)));
    }
    if (model->file_list && bytes <= MAX_KEPT_FILE_BYTES)
        spool_add(spool, bytes, write_all, files, &model->files, NULL);
}

/* Against the same file without weight-type. Draws that no seed repeats would hide the change. */
static int measure_narrowing(const struct backend_choice *choice, const struct model_source *source,
                             struct generation *narrow, struct error *error)
{
    const struct compiled_model *model = narrow->model;
    if (!model_option(&model->options, "weight-type", 0) ||
        strcmp(model->backend->name, "native") != 0 ||
        (model->program->has_generator && !model_option(&model->options, "seed", 0)))
        return 0;
    struct model_options options = {0};
    const struct blob_home home = {.kind = SEGMENT_PRIVATE, .node = ANY_NODE};
    struct generation *wide = NULL;
    int status = generation_fold(narrow, error);
    if (status == 0)
        status = model_options_merge(&options, &model->options, error);
    if (status == 0)
        status = model_options_set(&options, "weight-type", "", error);
    if (status == 0)
        status = generation_load(choice, source, &options, &home, &wide, error);
    if (status == 0)
        status = trial_measure_change(narrow, wide, &narrow->narrowing, error);
    generation_release(wide);
    model_options_free(&options);
    return status;
}

int model_files_load(struct model_files *files, const struct model_options *options,
                     const struct blob_home *home, struct generation **generation,
                     struct error *error)
{
    struct model_source source = model_files_source(files);
    struct backend_choice choice;
    int status = refuse_disguised_code(files, options, error);
    if (status == 0)
        status = backends_choose(&source, options, &choice, error);
    struct generation *loaded = NULL;
    if (status == 0)
        status = generation_load(&choice, &source, options, home, &loaded, error);
    if (status == 0)
        status = note_declaration(files->contents, loaded->model, error);
    if (status == 0)
        status = measure_narrowing(&choice, &source, loaded, error);
    if (status == 0 && home->spool)
        keep_for_recordings(files, home->spool, loaded->model);
    if (status == 0)
        *generation = loaded;
    else
        generation_release(loaded);
    return status;
}

int model_files_load_here(struct model_files *files, const struct model_options *options,
                          struct generation **generation, struct error *error)
{
    int status = model_files_load(
        files, options, &(struct blob_home){SEGMENT_PRIVATE, .node = ANY_NODE}, generation, error);
    if (status == 0)
        (*generation)->digest = model_files_digest(files);
    model_files_free(files);
    return status < 0 ? status : generation_fold(*generation, error);
}

struct digest model_files_digest(const struct model_files *files)
{
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, files->contents.data, files->contents.size);
    for (const struct external_file *file = files->externals; file; file = file->next)
        digester_add(&digester, file->contents.data, file->contents.size);
    return digester_finish(&digester);
}

json_t *model_files_external_names(const struct model_files *files)
{
    json_t *names = json_array();
    for (const struct external_file *file = files->externals; file; file = file->next)
        names = json_append(names, json_string_nocheck(file->name));
    return names;
}

static void free_externals(struct model_files *files)
{
    for (struct external_file *file = files->externals, *next; file; file = next) {
        next = file->next;
        files->size -= file->contents.size;
        bytes_free(&file->contents);
        free(file);
    }
    files->externals = NULL;
}

bool model_files_match(struct model_files *files, const json_t *names, const char *digest)
{
    assert(!files->externals);
    struct error unused; /* compiling meets the same fault, if the model still names that file */
    int status = 0;
    for (size_t i = 0; i < json_array_size(names) && status == 0; i++)
        status = give_external(files, json_string_value(json_array_get(names, i)),
                               &(struct bytes){0}, &unused);
    bool matches = status == 0 && strcmp(model_files_digest(files).hex, digest) == 0;
    free_externals(files);
    return matches;
}

void model_files_free(struct model_files *files)
{
    free_externals(files);
    bytes_free(&files->contents);
}
