// Neither the program, its child nor its next image has a child or gets a SIGCHLD of ours.
// expect: site_lonely allocations=3 allocated_bytes=36 live_count=3 live_bytes=36
#include "case.h"

MALLOC_SITE(site_lonely, 12)

static void block_sigchld(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = block_sigchld;

static void check_alone(void) {
    sigset_t pending;
    CHECK(site_lonely() && waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    // The emulator knows only children that send a signal.
    CHECK(sigpending(&pending) == 0 && (EMULATED || !sigismember(&pending, SIGCHLD)));
}

int main(int argc, char **argv) {
    check_alone();
    if (argc == 1) IN_CHILD(check_alone(); _exit(execl(argv[0], argv[0], "again", (char *)NULL)));
}
