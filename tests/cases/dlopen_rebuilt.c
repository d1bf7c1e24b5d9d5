// A plugin is replaced on disk and loaded again. Each keeps its own names.
// plugin: -DPLUGIN_A a.so
// plugin: -DPLUGIN_B b.so
// expect: site_a allocations=1 allocated_bytes=81 live_count=1 live_bytes=81
// expect: site_b allocations=1 allocated_bytes=82 live_count=1 live_bytes=82
// expect: via_host allocations=2 allocated_bytes=163 live_count=2 live_bytes=163
#include "case.h"

#if defined(PLUGIN_A)
MALLOC_SITE(site_a, 81)
#elif defined(PLUGIN_B)
MALLOC_SITE(site_b, 82)
#else
SITE void *via_host(void *plugin, const char *name) { return call_in(plugin, name); }

int main(void) {
    void *plugin = dlopen("./a.so", RTLD_NOW);
    CHECK(rename("b.so", "a.so") == 0 && via_host(plugin, "site_a") && dlclose(plugin) == 0);
    CHECK(via_host(dlopen("./a.so", RTLD_NOW), "site_b"));
}
#endif
