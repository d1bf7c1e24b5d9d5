// Threads run on stacks that the program maps, and unmaps as soon as each thread has ended.
// expect: site_guest allocations=300 allocated_bytes=28500 live_count=300 live_bytes=28500
// stack: via_guest site_guest
#include "case.h"
#include <limits.h>

MALLOC_SITE(site_guest, 95)
SITE void *via_guest(void *unused) { return site_guest() ? unused : &errno; }

int main(void) {
    REPEAT(300) {
        size_t size = PTHREAD_STACK_MIN + (4 + turn % 7) * 4096;
        char *stack = guarded(size);
        pthread_t thread;
        pthread_attr_t own;
        CHECK(pthread_attr_init(&own) == 0 && pthread_attr_setstack(&own, stack, size) == 0);
        CHECK(pthread_create(&thread, &own, via_guest, NULL) == 0 && !join_thread(thread));
        CHECK(munmap(stack - 4096, size + 8192) == 0);
    }
}
