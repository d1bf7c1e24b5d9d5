// A thread without a guard page runs coroutines whose stacks lie just below its own. Each stack is
// unmapped when its coroutine has ended.
// expect: site_fiber allocations=128 allocated_bytes=12800 live_count=0 live_bytes=0
// stack: via_fiber site_fiber
#include "case.h"
#include <ucontext.h>

enum { COUNT = 64, SIZE = 64 << 10, OWN = 1 << 20 };
static ucontext_t scheduler, fibers[COUNT];
static char *own;

MALLOC_SITE(site_fiber, 100)

SITE void via_fiber(int self) {
    void *block = site_fiber();
    swapcontext(&fibers[self], &scheduler);
    free(block);
    free(site_fiber());
}

static void *schedule(void *unused) {
    for (int i = 0; i < COUNT; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = own - (i + 1) * SIZE, .ss_size = SIZE};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)(void))via_fiber, 1, i);
    }
    for (int i = 0; i < COUNT; i++) swapcontext(&scheduler, &fibers[i]);
    for (int i = 0; i < COUNT; i++) {
        swapcontext(&scheduler, &fibers[i]);
        CHECK(munmap(fibers[i].uc_stack.ss_sp, SIZE) == 0);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    own = guarded(OWN + COUNT * SIZE) + COUNT * SIZE;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, own, OWN) == 0);
    CHECK(pthread_create(&thread, &attributes, schedule, NULL) == 0 && !join_thread(thread));
}
