// Moves to an empty network namespace, where no outside socket has a name, and forks there.
// needs: root
// expect: site_moved allocations=1 allocated_bytes=70 live_count=1 live_bytes=70
// expect-or-warn: site_child allocations=1 allocated_bytes=71 live_count=1 live_bytes=71
// warning: not traced
#include "case.h"
#include <sched.h>

MALLOC_SITE(site_moved, 70)
MALLOC_SITE(site_child, 71)

int main(void) {
    CHECK(unshare(CLONE_NEWNET) == 0 && site_moved());
    IN_CHILD(site_child());
}
