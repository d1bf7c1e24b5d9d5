// A signal mask and a pending signal last through threads, forks, a failed exec and a real one.
// expect: site_masked allocations=5 allocated_bytes=50 live_count=5 live_bytes=50
#include "case.h"

MALLOC_SITE(site_masked, 10)

static int is_masked(int number) { return number == SIGUSR1 || number == SIGCHLD; }

static void *allocate_and_check(void *unused) {
    sigset_t mask;
    CHECK(site_masked() && pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    for (int number = 1; number < NSIG; number++)
        CHECK((sigismember(&mask, number) == 1) == is_masked(number));
    return unused;
}

int main(int argc, char **argv) {
    sigset_t set;
    if (argc > 1) {
        allocate_and_check(NULL);
        CHECK(sigpending(&set) == 0 && sigismember(&set, SIGUSR1));
        return 0;
    }
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, SIGCHLD);
    CHECK(sigprocmask(SIG_SETMASK, &set, NULL) == 0 && raise(SIGUSR1) == 0);
    allocate_and_check(NULL);
    in_thread(allocate_and_check);
    IN_CHILD(allocate_and_check(NULL));
    execl("./missing", "missing", (char *)NULL);
    allocate_and_check(NULL);
    return execl(argv[0], argv[0], "again", (char *)NULL);
}
