// Six hundred children are alive at once, more than the usual descriptor limit gives two each.
// not-on: qemu-aarch64, which takes too long for it
// expect: site_member allocations=1200 allocated_bytes=79200 live_count=600 live_bytes=39600
#include "case.h"

MALLOC_SITE(site_member, 66)

int main(void) {
    int ready[2], gate[2];
    char byte = 0;
    pid_t children[600];
    CHECK(pipe(ready) == 0 && pipe(gate) == 0);
    REPEAT(600) {
        if ((children[turn] = fork())) continue;
        void *block = site_member();
        CHECK(close(gate[1]) == 0 && write(ready[1], &byte, 1) == 1);
        CHECK(read(gate[0], &byte, 1) == 0 && site_member());
        free(block);
        _exit(0);
    }
    REPEAT(600) CHECK(read(ready[0], &byte, 1) == 1);
    close(gate[1]);
    REPEAT(600) reap(children[turn]);
}
