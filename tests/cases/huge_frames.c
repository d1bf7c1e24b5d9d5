// Frames on each side of the sizes at which a packed unwind rule would overflow.
// expect: site_leaf allocations=3 allocated_bytes=258 live_count=3 live_bytes=258
// stack: via_top via_200m via_16m via_1m via_512k via_256k via_64k via_32k via_2k site_leaf
#include "case.h"

#define FRAME(name, size, inner)     \
    SITE void *name(void) {          \
        void *volatile frame[size / 8]; \
        frame[0] = inner();          \
        return frame[0];             \
    }

MALLOC_SITE(site_leaf, 86)
FRAME(via_2k, 2048, site_leaf)
FRAME(via_32k, 32768, via_2k)
FRAME(via_64k, 65536, via_32k)
FRAME(via_256k, 262144, via_64k)
FRAME(via_512k, 524288, via_256k)
FRAME(via_1m, 1048576, via_512k)
FRAME(via_16m, 16777216, via_1m)
FRAME(via_200m, 209715200, via_16m)

SITE void *via_top(void *unused) {
    REPEAT(3) via_200m();
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_attr_t large;
    CHECK(pthread_attr_init(&large) == 0 && pthread_attr_setstacksize(&large, 256 << 20) == 0);
    CHECK(pthread_create(&thread, &large, via_top, NULL) == 0);
    join_thread(thread);
}
