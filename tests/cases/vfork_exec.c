// Children of vfork borrow the parent's memory: they allocate in it, fail to exec, and exec with
// no environment. The parent's tracing and size are as before.
// not-on: qemu-aarch64, whose vfork is a fork that ignores MADV_WIPEONFORK
// expect: site_borrowed allocations=200 allocated_bytes=10800 live_count=0 live_bytes=0
// expect: site_image allocations=100 allocated_bytes=5500 live_count=100 live_bytes=5500
// expect: site_parent allocations=200 allocated_bytes=11200 live_count=0 live_bytes=0
#include "case.h"

MALLOC_SITE(site_borrowed, 54)
MALLOC_SITE(site_image, 55)
MALLOC_SITE(site_parent, 56)

static void *volatile borrowed;

SITE void spawn(const char *path) {
    char *words[] = {"case", "again", NULL}, *empty[] = {NULL};
    pid_t child = vfork();
    if (child == 0) {
        borrowed = site_borrowed();
        execve(path, words, empty);
        _exit(errno != ENOENT);
    }
    reap(child);
    free(borrowed);
    free(site_parent());
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() ? 0 : 2;
    long size = 0;
    REPEAT(100) {
        spawn(argv[0]);
        spawn("./missing");
        if (turn == 10) size = status_kib("VmSize:");
    }
    CHECK(status_kib("VmSize:") - size < 256);
}
