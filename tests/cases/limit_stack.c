// Starts again with the largest stack allowed, which changes the memory layout, then with 64 KiB.
// expect: site_image allocations=3 allocated_bytes=78 live_count=3 live_bytes=78
// stack: main site_image
#include "case.h"

MALLOC_SITE(site_image, 26)

int main(int argc, char **argv) {
    site_image();
    if (argc == 3) return 0;
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    set_limit(RLIMIT_STACK, argc == 1 ? limit.rlim_max : 64 << 10);
    return execl(argv[0], argv[0], "second", argc == 2 ? "third" : NULL, (char *)NULL);
}
