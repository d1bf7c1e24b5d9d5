// One thread calls exit while others allocate. Its exit handler waits for one more of them.
// exit: 7
// expect: site_exiting allocations=1000 allocated_bytes=36000 live_count=1000 live_bytes=36000
// expect: site_last_thread allocations=1000 allocated_bytes=37000 live_count=1000
#include "case.h"

MALLOC_SITE(site_exiting, 36)
MALLOC_SITE(site_last_thread, 37)

static void *last(void *unused) {
    REPEAT(1000) site_last_thread();
    return unused;
}

static void on_the_way_out(void) { REPEAT(1000) site_exiting(); }
__attribute__((destructor)) static void at_the_very_end(void) { in_thread(last); }

static void *leave(void *unused) { exit(unused ? 1 : 7); }

int main(void) {
    atexit(on_the_way_out);
    start_thread(churn_for_ever, NULL);
    start_thread(leave, NULL);
    churn_for_ever(NULL);
}
