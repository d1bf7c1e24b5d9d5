// An exec that fails gives the right errno and does not end the image.
// expect: site_before allocations=1 allocated_bytes=45 live_count=0 live_bytes=0
// expect: site_after allocations=1 allocated_bytes=46 live_count=1 live_bytes=46
#include "case.h"
#include <spawn.h>

MALLOC_SITE(site_before, 45)
MALLOC_SITE(site_after, 46)

static void create(const char *path, mode_t mode) {
    int file = open(path, O_WRONLY | O_CREAT, mode);
    CHECK(write(file, "\177ELF", 4) == 4 && close(file) == 0);
}

int main(int argc, char **argv) {
    void *block = site_before();
    create("forbidden", 0644);
    create("truncated", 0755);
    CHECK(argc == 1 && mknod("fifo", S_IFIFO | 0755, 0) == 0);
    char *empty[] = {NULL};
    pid_t child;
    CHECK(execve("./missing", argv, empty) == -1 && errno == ENOENT);
    CHECK(execv("./forbidden", argv) == -1 && errno == EACCES);
    CHECK(execv("./truncated", argv) == -1 && errno == ENOEXEC);
    CHECK(execv("./fifo", argv) == -1 && errno == EACCES);
    CHECK(execv(".", argv) == -1 && errno == EACCES);
    CHECK(execv(guarded(4096) - 1, argv) == -1 && errno == EFAULT);
    CHECK(execvp("no-such-program-anywhere", argv) == -1 && errno == ENOENT);
    CHECK(execvp("", argv) == -1 && errno == ENOENT);
    int error = posix_spawn(&child, "./missing", NULL, NULL, argv, empty), status = 0;
    // The emulator's child has no memory in common with its parent, to leave the error in.
    CHECK(EMULATED ? !error && wait(&status) == child && status == 127 << 8 : error == ENOENT);
    site_after();
    free(block);
}
