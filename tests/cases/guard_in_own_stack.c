// Guard pages are put into the thread's own stack in each way, where the frames of its last
// allocation were.
// expect: site_deep allocations=16 allocated_bytes=1456 live_count=16 live_bytes=1456
// expect: site_below allocations=8 allocated_bytes=736 live_count=8 live_bytes=736
#include "case.h"
#include <alloca.h>

enum { PAGE = 64 << 10, GUARD = 6 * PAGE, GUARD_INSTALL = 102 };

MALLOC_SITE(site_deep, 91)
MALLOC_SITE(site_below, 92)

static int way, depth;

SITE void via_deep(void) {
    char *volatile room = alloca(depth * PAGE);
    CHECK(room && site_deep());
}

static int map_anew(char *start, int access) {
    return mmap(start, GUARD, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
}

SITE void via_guard(void) {
    char *room = alloca(GUARD + 2 * PAGE), *guard = (char *)(((uintptr_t)room + PAGE) & -PAGE);
    if (way == 0) CHECK(mprotect(guard, GUARD, PROT_NONE) == 0);
    if (way == 1) CHECK(map_anew(guard, PROT_NONE));
    if (way == 2) CHECK(madvise(guard, GUARD, GUARD_INSTALL) == 0 || errno == EINVAL);
    if (way == 3) CHECK(munmap(guard, GUARD) == 0);
    CHECK(site_below() && map_anew(guard, PROT_READ | PROT_WRITE));
}

// One call for all, so that the outer frames of the stacks are the same. The first shows all of the
// stack to be readable.
static void (*volatile turns[])(void) = {via_deep, via_deep, via_guard};

static void *each_way(void *unused) {
    for (volatile int turn = 0; turn < 12; turn++) {
        way = turn / 3, depth = turn % 3 ? 4 : 12;
        turns[turn % 3]();
    }
    return unused;
}

int main(void) { CHECK(!each_way(NULL) && !in_thread(each_way)); }
