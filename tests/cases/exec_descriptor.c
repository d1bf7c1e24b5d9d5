// The exec functions that take a descriptor, each from a cleared environment.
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
#if EMULATED
    // The emulator has no execveat. glibc then goes by /proc/self/fd, which the emulator must open.
    CHECK(execveat(AT_FDCWD, "case", words, variables, 0) == -1 && errno == ENOSYS);
    REPEAT(2) TRY(fexecve(open("case", O_RDONLY), words, variables));
#else
    CHECK(fexecve(999, words, variables) == -1 && errno == EBADF);
    TRY(fexecve(open("case", O_RDONLY | O_CLOEXEC), words, variables));
    TRY(execveat(open(".", O_PATH), "case", words, variables, 0));
#endif
}
