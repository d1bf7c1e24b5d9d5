// A thread crashes straight after its last allocation, while another is still allocating.
// exit: 139
// expect: site_last allocations=100000 allocated_bytes=3900000 live_count=100000
#include "case.h"

MALLOC_SITE(site_last, 39)

int main(void) {
    set_limit(RLIMIT_CORE, 0);
    volatile char *unreadable = guarded(4096) - 1;
    start_thread(churn_for_ever, NULL);
    REPEAT(100000) site_last();
    return *unreadable;
}
