// Locks itself into an empty folder with no /proc, drops root, then starts a thread and forks.
// needs: root
// expect: site_jailed allocations=3 allocated_bytes=201 live_count=3 live_bytes=201
#include "case.h"

MALLOC_SITE(site_jailed, 67)

static void *run(void *unused) {
    site_jailed();
    return unused;
}

int main(void) {
    CHECK(mkdir("jail", 0755) == 0 && chroot("jail") == 0 && chdir("/") == 0 && setuid(65534) == 0);
    run(NULL);
    in_thread(run);
    IN_CHILD(run(NULL));
}
