// The exec functions that take a descriptor, each from a cleared environment.
// not-on: qemu-aarch64, which has no execveat
// expect: site_image allocations=2 allocated_bytes=94 live_count=2 live_bytes=94
#include "case.h"

#define TRY(call) IN_CHILD(clearenv(); _exit(call))

MALLOC_SITE(site_image, 47)

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(site_image() && !strcmp(argv[1], "again") && getenv("KEPT") && !getenv("FORGOTTEN"));
        return 0;
    }
    setenv("FORGOTTEN", "1", 1);
    char *words[] = {"case", "again", NULL}, *variables[] = {"KEPT=1", NULL};
    CHECK(fexecve(999, words, variables) == -1 && errno == EBADF);
    TRY(fexecve(open("case", O_RDONLY | O_CLOEXEC), words, variables));
#if __GLIBC_PREREQ(2, 34)
    TRY(execveat(open(".", O_PATH), "case", words, variables, 0));
#else
    TRY(syscall(SYS_execveat, open(".", O_PATH), "case", words, variables, 0));
#endif
}
