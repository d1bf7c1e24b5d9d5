// Ends straight after posix_spawn, before the child has loaded anything.
// expect: site_orphan allocations=1 allocated_bytes=65 live_count=1 live_bytes=65
#include "case.h"
#include <spawn.h>

MALLOC_SITE(site_orphan, 65)

int main(int argc, char **argv) {
    if (argc > 1) return site_orphan() ? 0 : 2;
    pid_t child;
    char *words[] = {argv[0], "again", NULL};
    _exit(posix_spawn(&child, argv[0], NULL, NULL, words, environ));
}
