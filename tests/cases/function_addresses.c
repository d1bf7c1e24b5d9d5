// Allocates through pointers to malloc and free. Without PIE the executable then lists both names
// in its own symbol table, though it defines neither.
// expect: site_indirect allocations=10 allocated_bytes=990 live_count=1 live_bytes=99
// stack: main site_indirect
#include "case.h"

SITE void *site_indirect(void *(*allocate)(size_t)) { return allocate(99); }

int main(void) {
    void (*volatile release)(void *) = free;
    REPEAT(9) release(site_indirect(malloc));
    CHECK(site_indirect(malloc));
}
