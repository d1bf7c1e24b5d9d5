// Allocates while its own return address and saved frame pointer hold junk.
// flags: -fno-omit-frame-pointer
// unverifiable: a full unwind crashes on these stacks
// expect: site_leaf allocations=8 allocated_bytes=712 live_count=8 live_bytes=712
#include "case.h"

MALLOC_SITE(site_leaf, 89)

SITE void via_smashed(int slot, uintptr_t junk) {
    volatile uintptr_t *frame = __builtin_frame_address(0);
    uintptr_t saved = frame[slot];
    frame[slot] = junk;
    site_leaf();
    frame[slot] = saved;
}

SITE void via_outer(int slot, uintptr_t junk) {
    volatile char needs_frame_pointer[slot + 1];
    needs_frame_pointer[0] = 0;
    via_smashed(slot, junk);
    (void)needs_frame_pointer[0];
}

int main(void) {
    uintptr_t junk[] = {8, (uintptr_t)guarded(4096) - 64, 0x4141414141414140, UINTPTR_MAX - 7};
    REPEAT(8) via_outer(turn % 2, junk[turn / 2]);
}
