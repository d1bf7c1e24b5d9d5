// A fast timer interrupts malloc and free, and the handler allocates too. Each side keeps to a
// size of its own in the thread's cache, which the C library can bear.
// expect: site_main live_count=0
// expect: site_after allocations=1 allocated_bytes=25 live_count=1 live_bytes=25
// expect-or-warn: site_handler allocations=1000 allocated_bytes=200000 live_count=0
// warning: lost
#include "case.h"
#include <sys/time.h>

MALLOC_SITE(site_main, 24)
MALLOC_SITE(site_after, 25)
MALLOC_SITE(site_handler, 200)

static volatile int handled;

static void on_alarm(int number) {
    if (number == SIGALRM && handled < 1000) free(site_handler()), handled++;
}

int main(void) {
    on_alarm(SIGALRM);
    free(site_main());
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    REPEAT(499999) free(site_main());
    while (handled < 1000) pause();
    site_after();
}
