// A linked library's constructor, which runs before a preloaded one's, starts a thread and forks.
// Its destructor runs after the preloaded one's.
// plugin: -DPLUGIN early.so
// flags: ./early.so
// expect: site_early allocations=3 allocated_bytes=93 live_count=2 live_bytes=62
// expect: site_late allocations=1 allocated_bytes=32 live_count=1 live_bytes=32
#include "case.h"

#ifdef PLUGIN
MALLOC_SITE(site_early, 31)
MALLOC_SITE(site_late, 32)

static void *held;

static void *run(void *unused) {
    site_early();
    return unused;
}

__attribute__((constructor)) static void begin(void) {
    held = site_early();
    in_thread(run);
    IN_CHILD(site_early());
}

__attribute__((destructor)) static void end(void) {
    site_late();
    free(held);
}

int has_begun(void) { return held != NULL; }
#else
int has_begun(void);

int main(void) { CHECK(has_begun()); }
#endif
