// 16,384 distinct stacks, which make the caches grow, and then the first 4,096 again.
// expect: site_leaf allocations=20480
// expect: via_left allocations=20479
// expect: via_right allocations=20478
// expect: main allocations=20480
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
    REPEAT(20480) free(steps[turn & 1](turn >> 1, 13));
}
