// A chain of 100 processes, each of which ends at once. Only every tenth allocates, and the last
// does so long after all others have gone.
// expect: site_link allocations=10 allocated_bytes=630 live_count=10 live_bytes=630
// expect: site_last allocations=1 allocated_bytes=64 live_count=1 live_bytes=64
#include "case.h"

MALLOC_SITE(site_link, 63)
MALLOC_SITE(site_last, 64)

int main(void) {
    REPEAT(100) {
        if (turn % 10 == 0) site_link();
        pid_t child = fork();
        if (child != 0) _exit(child < 0);
    }
    usleep(300000);
    site_last();
}
