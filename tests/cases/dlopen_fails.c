// Threads open a library that turns out to lack a symbol, so the loader lists it and takes it back.
// Meanwhile another library is loaded, whose constructor allocates.
// plugin: -DBROKEN broken.so
// plugin: -DPLUGIN whole.so
// expect: site_between allocations=900 allocated_bytes=27000 live_count=0 live_bytes=0
// expect: site_constructor allocations=1 allocated_bytes=40 live_count=1 live_bytes=40
#include "case.h"

#if defined BROKEN
void missing(void);
void call_missing(void) { missing(); }
#elif defined PLUGIN
MALLOC_SITE(site_constructor, 40)
__attribute__((constructor)) static void start(void) { site_constructor(); }
#else
MALLOC_SITE(site_between, 30)

static void *run(void *loads) {
    REPEAT(300) {
        CHECK(!dlopen("./broken.so", RTLD_NOW) && strstr(dlerror(), "missing"));
        CHECK(!loads || turn != 150 || dlopen("./whole.so", RTLD_NOW));
        free(site_between());
    }
    return NULL;
}

int main(void) {
    pthread_t first = start_thread(run, NULL), second = start_thread(run, NULL);
    run(&first);
    join_thread(first), join_thread(second);
}
#endif
