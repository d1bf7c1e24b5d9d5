// Children and then the parent end by _exit, quick_exit and raw system calls, with no clean-up.
// exit: 3
// expect: site_last allocations=5000 allocated_bytes=190000 live_count=5000 live_bytes=190000
#include "case.h"

MALLOC_SITE(site_last, 38)

static void allocate(void) { REPEAT(1000) site_last(); }

int main(void) {
    IN_CHILD(allocate(); _exit(0));
    IN_CHILD(allocate(); quick_exit(0));
    IN_CHILD(allocate(); syscall(SYS_exit, 0));
    IN_CHILD(allocate(); syscall(SYS_exit_group, 0));
    allocate();
    _exit(3);
}
