// The loader allocates and frees thread-local storage for plugins that come and go under a thread.
// plugin: -DPLUGIN tls.so
// expect: site_touch allocations=50 allocated_bytes=5000000
// expect: site_plugin allocations=50 allocated_bytes=1750 live_count=50 live_bytes=1750
#include "case.h"

#ifdef PLUGIN
static __thread volatile char storage[100000];

SITE void *site_touch(void) { return ++storage[0] == 1 ? (void *)storage : NULL; }
MALLOC_SITE(site_plugin, 35)
#else
static void *run(void *unused) {
    REPEAT(25) {
        void *plugin = dlopen("./tls.so", RTLD_NOW);
        CHECK(call_in(plugin, "site_plugin") && call_in(plugin, "site_touch"));
        CHECK(dlclose(plugin) == 0);
    }
    return unused;
}

int main(void) {
    run(NULL);
    in_thread(run);
}
#endif
