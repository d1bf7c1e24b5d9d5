// Calls that never return are the last instructions of their functions, so each return address
// is the first byte of the next function.
// flags: -falign-functions=1 -fno-toplevel-reorder
// expect: site_doomed allocations=1 allocated_bytes=85 live_count=1 live_bytes=85
// expect: bystander allocations=0
// stack: main via_first via_second site_doomed
#include "case.h"

SITE __attribute__((noreturn)) void site_doomed(void) {
    void *volatile block = malloc(85);
    _exit(!block);
}

SITE __attribute__((noreturn)) void via_second(void) {
    volatile char frame[200];
    frame[0] = frame[199] = 0;
    (void)frame;
    site_doomed();
}

SITE int bystander(void) { return 1; }

SITE __attribute__((noreturn)) void via_first(void) { via_second(); }

int main(void) { via_first(); }
