// Frees a block twice. The allocator must still notice, and the block dies only once.
// exit: 134
// expect: site_twice allocations=2 allocated_bytes=80 live_count=1 live_bytes=40
#include "case.h"

MALLOC_SITE(site_twice, 40)

SITE void release(void *block) { free(block); }

int main(void) {
    set_limit(RLIMIT_CORE, 0);
    site_twice();
    void *block = site_twice();
    REPEAT(2) release(block);
}
