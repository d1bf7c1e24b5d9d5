// Traps on inexact arithmetic and rounds upwards. Allocating raises no flag and changes no mode.
// flags: -lm
// expect: site_exact allocations=100000 allocated_bytes=100000000 live_count=0 live_bytes=0
#include "case.h"
#include <fenv.h>

MALLOC_SITE(site_exact, 1000)

static void *run(void *unused) {
    REPEAT(50000) free(site_exact());
    CHECK(!fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_UPWARD);
    return unused;
}

int main(void) {
    CHECK(!fetestexcept(FE_ALL_EXCEPT) && fesetround(FE_UPWARD) == 0);
#ifndef __aarch64__ // Few of those processors can trap.
    CHECK(feenableexcept(FE_ALL_EXCEPT) == 0);
#endif
    run(NULL);
    in_thread(run);
}
