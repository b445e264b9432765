#include "shm/paths.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/ringside-paths-XXXXXX";

static void touch(const char *path)
{
    cr_assert_eq(close(creat(path, 0600)), 0);
}

static void enter_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    cr_assert(mkdir("model", 0700) == 0 && mkdir("blobs", 0700) == 0);
    touch("secret");
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(paths, .init = enter_folder, .fini = remove_folder);

Test(paths, external_data_stays_in_the_models_folder)
{
    touch("model/m.onnx");
    touch("model/m.data");
    cr_assert_eq(symlink("../secret", "model/link"), 0);
    cr_assert_geq(open_beside_model("model/m.onnx", "./m.data"), 0);
    cr_assert_eq(open_beside_model("model/m.onnx", "absent"), -ENOENT);
    cr_assert_eq(open_beside_model("model/m.onnx", "../secret"), -EXDEV);
    cr_assert_eq(open_beside_model("model/m.onnx", "a/../../secret"), -EXDEV);
    cr_assert_eq(open_beside_model("model/m.onnx", folder), -EXDEV);
    cr_assert_eq(open_beside_model("model/m.onnx", "link"), -EXDEV);
}

Test(paths, a_model_and_its_data_can_both_be_links_into_one_cache)
{
    touch("blobs/1");
    touch("blobs/2");
    cr_assert(symlink("../blobs/1", "model/m.onnx") == 0 &&
              symlink("../blobs/2", "model/m.data") == 0);
    cr_assert_geq(open_beside_model("model/m.onnx", "m.data"), 0);
}

Test(paths, the_default_socket_follows_the_environment)
{
    struct sockaddr_un address;
    unsetenv("RINGSIDE_SOCKET");
    setenv("XDG_RUNTIME_DIR", "model", 1);
    cr_assert_eq(socket_address(NULL, false, &address), 0);
    cr_assert_str_eq(address.sun_path, "model/ringside.sock");
    cr_assert_eq(socket_address(NULL, true, &address), 0);
    cr_assert_str_eq(address.sun_path, "/run/ringside/ringside.sock");
    touch("model/ringside.sock");
    cr_assert_eq(socket_address(NULL, true, &address), 0);
    cr_assert_str_eq(address.sun_path, "model/ringside.sock");
    setenv("RINGSIDE_SOCKET", "chosen", 1);
    cr_assert_eq(socket_address(NULL, true, &address), 0);
    cr_assert_str_eq(address.sun_path, "chosen");
}
