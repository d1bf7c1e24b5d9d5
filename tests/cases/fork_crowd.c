// Six hundred children are alive at once, more than the usual descriptor limit gives two each.
// expect: site_member allocations=1200 allocated_bytes=79200 live_count=600 live_bytes=39600
#include "case.h"

MALLOC_SITE(site_member, 66)

// The emulator is slow to fork, so there one child does the work of twenty.
enum { SHARE = EMULATED ? 20 : 1, CHILDREN = 600 / SHARE };

int main(void) {
    int ready[2], go[2];
    char byte = 0;
    pid_t children[CHILDREN];
    CHECK(pipe(ready) == 0 && pipe(go) == 0);
    REPEAT(CHILDREN) {
        if ((children[turn] = fork())) continue;
        void *blocks[SHARE];
        for (int at = 0; at < SHARE; at++) blocks[at] = site_member();
        CHECK(close(go[1]) == 0 && write(ready[1], &byte, 1) == 1 && read(go[0], &byte, 1) == 0);
        for (int at = 0; at < SHARE; at++) CHECK(site_member()), free(blocks[at]);
        _exit(0);
    }
    REPEAT(CHILDREN) CHECK(read(ready[0], &byte, 1) == 1);
    close(go[1]);
    REPEAT(CHILDREN) reap(children[turn]);
}
