// Threads load and unload two plugins at once, so each keeps turning up at the other's address.
// plugin: -DPLUGIN_A a.so
// plugin: -DPLUGIN_B b.so
// expect: site_a allocations=400 allocated_bytes=30800 live_count=400 live_bytes=30800
// expect: site_b allocations=400 allocated_bytes=31200 live_count=400 live_bytes=31200
// expect: via_loader allocations=800 allocated_bytes=62000 live_count=800 live_bytes=62000
#include "case.h"

#if defined(PLUGIN_A)
MALLOC_SITE(site_a, 77)
#elif defined(PLUGIN_B)
SITE void *site_b(void) {
    void *volatile wide[40] = {malloc(78)};
    return wide[0];
}
#else
SITE void *via_loader(void *(*site)(void)) { return site(); }

static void *run(void *first) {
    REPEAT(200) {
        int a = (turn + (long)first) % 2;
        void *plugin = dlopen(a ? "./a.so" : "./b.so", RTLD_NOW);
        CHECK(plugin && via_loader((void *(*)(void))dlsym(plugin, a ? "site_a" : "site_b")));
        CHECK(dlclose(plugin) == 0);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    REPEAT(4) threads[turn] = start_thread(run, (void *)turn);
    REPEAT(4) join_thread(threads[turn]);
}
#endif
