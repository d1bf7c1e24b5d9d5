// Writes a title over its arguments and its environment, as servers do, then forks and execs.
// expect: site_worker allocations=1 allocated_bytes=52 live_count=1 live_bytes=52
// expect: site_image allocations=1 allocated_bytes=53 live_count=1 live_bytes=53
#include "case.h"

MALLOC_SITE(site_worker, 52)
MALLOC_SITE(site_image, 53)

int main(int argc, char **argv) {
    if (argc > 1) return site_image() ? 0 : 2;
    for (char **variable = environ; *variable; variable++) memset(*variable, 'x', strlen(*variable));
    memset(argv[0], 'x', strlen(argv[0]));
    clearenv();
    IN_CHILD(site_worker());
    return execl("./case", "case", "again", (char *)NULL);
}
