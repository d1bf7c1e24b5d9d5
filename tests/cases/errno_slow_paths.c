// errno is 0 when main starts, and lasts through a thread's first call, a child's, new stacks,
// a foreign stack and enough calls to fill any buffer.
// expect: site_checked allocations=300103 allocated_bytes=7202472 live_count=0 live_bytes=0
#include "case.h"
#include <ucontext.h>

MALLOC_SITE(site_checked, 24)

SITE void allocate(int depth) {
    if (depth) return allocate(depth - 1);
    *(volatile int *)&errno = EDOM;
    free(site_checked());
    CHECK(*(volatile int *)&errno == EDOM);
}

static void once(void) { allocate(0); }

static void *run(void *unused) {
    once();
    return unused;
}

int main(void) {
    CHECK(errno == 0);
    REPEAT(100) allocate(turn);
    REPEAT(300000) once();
    in_thread(run);
    IN_CHILD(once());
    static ucontext_t back, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = guarded(65536), .ss_size = 65536};
    away.uc_link = &back;
    makecontext(&away, once, 0);
    return swapcontext(&back, &away);
}
