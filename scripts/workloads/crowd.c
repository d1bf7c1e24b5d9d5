// 500 processes and 10,000 sites. The parent allocates at every site in the course of the run, and
// each child at 60 of them. scripts/bench/page.py generates steps.h, with 20 sites in each step.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP(block) (last = (block))

static void *volatile last;

#include "steps.h"

enum { COUNT = sizeof STEPS / sizeof *STEPS, AT_ONCE = 4 };

static void work(int child) {
    for (int turn = 0; turn < 3; turn++) {
        STEPS[(child + 167 * turn) % COUNT](100 + 37 * child);
        usleep(10000);
    }
}

int main(void) {
    STEPS[0](64);
    for (int child = 1; child < COUNT; child++) {
        STEPS[child](64 + child);
        if (fork() == 0) work(child), _exit(0);
        if (child >= AT_ONCE) wait(NULL);
    }
    while (wait(NULL) > 0) {}
    return 0;
}
