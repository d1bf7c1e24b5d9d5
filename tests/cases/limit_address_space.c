// Starts again with 128 MiB of address space, and needs half of that for itself.
// expect: site_large allocations=1 allocated_bytes=67108864 live_count=1
#include "case.h"

MALLOC_SITE(site_large, 64 << 20)

int main(int argc, char **argv) {
    if (argc > 1) return site_large() ? 0 : 2;
    set_limit(RLIMIT_AS, 128 << 20);
    return execl(argv[0], argv[0], "again", (char *)NULL);
}
