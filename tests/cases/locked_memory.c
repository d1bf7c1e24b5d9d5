// Locks all of its memory, which makes every page of every mapping resident.
// needs: root
// not-on: qemu-aarch64, whose user namespace can't lift the limit on locked memory
// expect: site_locked allocations=2 allocated_bytes=46 live_count=2 live_bytes=46
#include "case.h"

MALLOC_SITE(site_locked, 23)

int main(void) {
    site_locked();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    site_locked();
    CHECK(status_kib("VmRSS:") < 64 << 10);
}
