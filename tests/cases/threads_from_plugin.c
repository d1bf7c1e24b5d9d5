// Only a plugin starts and names a thread. Before glibc 2.34, libpthread arrives with it.
// plugin: -DPLUGIN threaded.so
// expect: site_main allocations=2 allocated_bytes=62 live_count=2 live_bytes=62
// expect: site_thread allocations=1 allocated_bytes=37 live_count=1 live_bytes=37
#include "case.h"

#ifdef PLUGIN
MALLOC_SITE(site_thread, 37)

static void *work(void *unused) {
    char name[16];
    CHECK(pthread_setname_np(pthread_self(), "late") == 0);
    CHECK(pthread_getname_np(pthread_self(), name, sizeof name) == 0 && !strcmp(name, "late"));
    return site_thread();
}

void *run_thread(void) { return in_thread(work); }
#else
MALLOC_SITE(site_main, 31)

int main(void) {
    CHECK(site_main() && call_in(dlopen("./threaded.so", RTLD_NOW), "run_thread") && site_main());
}
#endif
