/* Finds and loads the module. */
#include "backends/cuda/module_paths.h"
#include "backends/cuda/program.h"
#include "base/checked.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool find_beside_command(char path[PATH_MAX])
{
    static const char *const places[] = {MODULE_IN_BUILD_TREE, MODULE_IN_PREFIX};
    char command[PATH_MAX];
    if (!realpath("/proc/self/exe", command))
        return false;
    const char *folder = dirname(command);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (snprintf(path, PATH_MAX, "%s/%s", folder, places[i]) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

int cuda_load_driver(const struct gpu_driver **driver, struct error *error)
{
    char found[PATH_MAX];
    const char *path = secure_getenv("RINGSIDE_CUDA_MODULE");
    if (!path || !*path)
        path = find_beside_command(found) ? found : NULL;
    if (!path)
        return fail(error, -ENOTSUP,
                    "this Ringside has no CUDA module; build it again with nvcc in PATH");
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!module)
        return fail(error, -ENODEV, "cannot load the CUDA module: %s", dlerror());
    *driver = dlsym(module, GPU_DRIVER_SYMBOL);
    dlclose(module);
    if (!*driver || (*driver)->launch_size != sizeof(struct gpu_launch) ||
        strcmp((*driver)->version, RINGSIDE_VERSION) != 0)
        return fail(error, -ENODEV,
                    "%s is not the CUDA module of Ringside %s; install them together", path,
                    RINGSIDE_VERSION);
    return 0;
}
