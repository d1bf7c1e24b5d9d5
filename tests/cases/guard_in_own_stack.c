// A guard page is put into the thread's own stack, where the frames of its last allocation were.
// expect: site_deep allocations=2 allocated_bytes=182 live_count=2 live_bytes=182
// expect: site_below allocations=2 allocated_bytes=184 live_count=2 live_bytes=184
#include "case.h"
#include <alloca.h>

enum { PAGE = 64 << 10 };

MALLOC_SITE(site_deep, 91)
MALLOC_SITE(site_below, 92)

SITE void via_deep(void) {
    char *volatile room = alloca(4 * PAGE);
    CHECK(room && site_deep());
}

SITE void via_guard(void) {
    char *room = alloca(8 * PAGE), *guard = (char *)(((uintptr_t)room + PAGE) & -PAGE);
    CHECK(mprotect(guard, 6 * PAGE, PROT_NONE) == 0);
    CHECK(site_below() && mprotect(guard, 6 * PAGE, PROT_READ | PROT_WRITE) == 0);
}

// One call for both, so that the outer frames of the two stacks are the same.
static void (*volatile turns[])(void) = {via_deep, via_guard};

static void *both(void *unused) {
    for (volatile int turn = 0; turn < 2; turn++) turns[turn]();
    return unused;
}

int main(void) { CHECK(!both(NULL) && !in_thread(both)); }
