// alloca brings two callers to the same stack pointer. The shallow one's untouched buffer still
// holds every return address of the deep one.
// expect: via_deep allocations=500 allocated_bytes=43500 live_count=500 live_bytes=43500
// expect: via_shallow allocations=500 allocated_bytes=43500 live_count=500 live_bytes=43500
// stack: level_out site_leaf
#include "case.h"
#include <alloca.h>

static uintptr_t level, reached;

MALLOC_SITE(site_leaf, 87)

SITE void level_out(void) {
    char *buffer = alloca((uintptr_t)__builtin_frame_address(0) - level);
    CHECK(!reached || reached == (uintptr_t)buffer);
    reached = (uintptr_t)buffer;
    site_leaf();
}

SITE void via_deep(void) {
    volatile char frame[4096];
    frame[0] = 0;
    level_out();
    (void)frame[0];
}

SITE void via_shallow(void) { level_out(); }

int main(void) {
    static void (*volatile callers[])(void) = {via_deep, via_shallow};
    level = ((uintptr_t)__builtin_frame_address(0) - 20000) & ~(uintptr_t)15;
    REPEAT(1000) callers[turn % 2]();
}
