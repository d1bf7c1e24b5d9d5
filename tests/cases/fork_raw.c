// Children made without fork handlers: _Fork, raw fork and clone calls, and clone on a new stack.
// Each frees an inherited block, which stays live in the parent.
// not-on: qemu-aarch64, which ignores MADV_WIPEONFORK and knows only children that send a signal
// expect: site_inherited allocations=1 allocated_bytes=59 live_count=1 live_bytes=59
// expect: site_child allocations=400 allocated_bytes=24000 live_count=400 live_bytes=24000
// expect: site_parent allocations=400 allocated_bytes=24000 live_count=0 live_bytes=0
#include "case.h"
#include <sched.h>

MALLOC_SITE(site_inherited, 59)
MALLOC_SITE(site_child, 60)
MALLOC_SITE(site_parent, 60)

static int in_child(void *inherited) {
    free(inherited);
    REPEAT(100) site_child();
    _exit(0);
}

static void after(pid_t child, void *inherited) {
    if (child == 0) in_child(inherited);
    REPEAT(100) free(site_parent());
    reap(child);
}

int main(void) {
    void *block = site_inherited();
    after(_Fork(), block);
#ifdef SYS_fork
    after(syscall(SYS_fork), block);
#else
    after(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), block);
#endif
    after(syscall(SYS_clone, 0, 0, 0, 0, 0), block);
    after(clone(in_child, guarded(1 << 16) + (1 << 16), SIGCHLD, block), block);
}
