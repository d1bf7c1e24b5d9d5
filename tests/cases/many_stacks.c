// 65,536 distinct stacks, which make the caches grow, and then the first 4,096 again.
// expect: site_leaf allocations=69632
// expect: via_left allocations=69631
// expect: via_right allocations=69630
// expect: main allocations=69632
#include "case.h"

MALLOC_SITE(site_leaf, 16)

typedef void *step(unsigned path, int depth);
step via_left, via_right;
static step *const steps[] = {via_left, via_right};

SITE void *via_left(unsigned path, int depth) {
    return depth ? steps[path & 1](path >> 1, depth - 1) : site_leaf();
}

SITE void *via_right(unsigned path, int depth) {
    return depth ? steps[path & 1](path >> 1, depth - 1) : site_leaf();
}

int main(void) {
    REPEAT(69632) free(steps[turn & 1](turn >> 1, 15));
}
