// Drops root, then execs with an empty environment, and forks there.
// needs: root
// expect: site_dropped allocations=2 allocated_bytes=136 live_count=2 live_bytes=136
#include "case.h"

MALLOC_SITE(site_dropped, 68)

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(getuid() == 65534 && site_dropped());
        IN_CHILD(site_dropped());
        return 0;
    }
    CHECK(setgid(65534) == 0 && setuid(65534) == 0 && clearenv() == 0);
    return execl(argv[0], argv[0], "again", (char *)NULL);
}
