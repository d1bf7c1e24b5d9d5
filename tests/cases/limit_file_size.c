// May not grow any file, on pain of SIGXFSZ, when it starts a thread, forks and execs.
// expect-or-warn: site_limited allocations=3 allocated_bytes=75 live_count=3 live_bytes=75
// warning: not traced
#include "case.h"

MALLOC_SITE(site_limited, 25)

static void *run(void *unused) { return site_limited() ? unused : &errno; }

int main(int argc, char **argv) {
    if (argc > 1) return site_limited() ? 0 : 2;
    set_limit(RLIMIT_FSIZE, 0);
    CHECK(!in_thread(run));
    IN_CHILD(site_limited());
    return execl(argv[0], argv[0], "again", (char *)NULL);
}
