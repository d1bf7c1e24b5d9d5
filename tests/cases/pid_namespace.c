// Two children each are process 1 of a namespace of their own, and have a child there.
// needs: root
// expect: site_contained allocations=4 allocated_bytes=276 live_count=4 live_bytes=276
#include "case.h"
#include <sched.h>

MALLOC_SITE(site_contained, 69)

static void as_init(void) {
    CHECK(getpid() == 1 && site_contained());
    IN_CHILD(site_contained());
    CHECK(wait(NULL) == -1);
}

static void contain(void) {
    CHECK(unshare(CLONE_NEWPID) == 0);
    IN_CHILD(as_init());
}

int main(void) { REPEAT(2) IN_CHILD(contain()); }
