// One thread only allocates and another only frees, so addresses keep changing hands.
// expect: site_made allocations=300000 allocated_bytes=28800000 live_count=0 live_bytes=0
// expect: site_kept allocations=3000 allocated_bytes=288000 live_count=3000 live_bytes=288000
#include "case.h"
#include <stdatomic.h>

MALLOC_SITE(site_made, 96)
MALLOC_SITE(site_kept, 96)

enum { COUNT = 300000, SLOTS = 4096 };
static _Atomic(void *) slots[SLOTS];

static void *consume(void *unused) {
    REPEAT(COUNT) {
        void *block;
        while (!(block = atomic_exchange(&slots[turn % SLOTS], NULL))) usleep(1);
        free(block);
    }
    return unused;
}

int main(void) {
    pthread_t consumer = start_thread(consume, NULL);
    REPEAT(COUNT) {
        while (slots[turn % SLOTS]) usleep(1);
        slots[turn % SLOTS] = site_made();
        if (turn % 100 == 0) site_kept();
    }
    join_thread(consumer);
}
