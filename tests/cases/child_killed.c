// Children are killed at arbitrary points of allocating, some inside the hooks.
// expect: site_before_kill allocations=3000 allocated_bytes=123000 live_count=3000
// expect: site_parent allocations=30 allocated_bytes=1260 live_count=30 live_bytes=1260
#include "case.h"

MALLOC_SITE(site_before_kill, 41)
MALLOC_SITE(site_parent, 42)

int main(void) {
    int ready[2];
    char byte = 0;
    CHECK(pipe(ready) == 0);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            REPEAT(100) site_before_kill();
            CHECK(write(ready[1], &byte, 1) == 1);
            churn_for_ever(NULL);
        }
        CHECK(child > 0 && read(ready[0], &byte, 1) == 1);
        usleep(i * 37);
        CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child && site_parent());
    }
}
