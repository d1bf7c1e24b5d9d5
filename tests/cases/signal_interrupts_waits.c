// A fast timer without SA_RESTART interrupts whatever waits inside the hooks, in new children.
// expect: site_hurried allocations=400000 allocated_bytes=36400000 live_count=0 live_bytes=0; but on qemu-aarch64: site_hurried allocations=200000 allocated_bytes=18200000 live_count=0 live_bytes=0
#include "case.h"
#include <sys/time.h>

MALLOC_SITE(site_hurried, 91)

static void ignore(int number) { (void)number; }

static void hurry(void) {
    // The emulator would never get out of the handler at that rate.
    setitimer(ITIMER_REAL, &(struct itimerval){{0, EMULATED ? 5000 : 100}, {0, 10}}, NULL);
    REPEAT(100000) free(site_hurried());
}

int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    REPEAT(EMULATED ? 2 : 4) IN_CHILD(hurry());
}
