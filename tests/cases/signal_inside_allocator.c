// A signal arrives while the thread is inside the allocator, and its handler allocates.
// plugin: -DPLUGIN interrupted.so
// flags: ./interrupted.so
// expect: site_outer allocations=1 allocated_bytes=777 live_count=1 live_bytes=777
// expect: site_after allocations=1 allocated_bytes=25 live_count=1 live_bytes=25
// expect-or-warn: site_handler allocations=1 allocated_bytes=200
// warning: lost
#include "case.h"

#ifdef PLUGIN
void *__libc_malloc(size_t);

void *malloc(size_t size) {
    if (size == 777) raise(SIGUSR1);
    return __libc_malloc(size);
}
#else
MALLOC_SITE(site_outer, 777)
MALLOC_SITE(site_after, 25)
MALLOC_SITE(site_handler, 200)

static void *volatile kept;

static void on_signal(int number) { kept = number ? site_handler() : NULL; }

int main(void) {
    signal(SIGUSR1, on_signal);
    CHECK(site_outer() && kept && site_after());
}
#endif
