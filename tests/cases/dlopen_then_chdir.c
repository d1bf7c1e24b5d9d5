// Loads a plugin by a relative path, and moves to where that path names another one.
// plugin: -DPLUGIN_A a.so
// plugin: -DPLUGIN_B b.so
// expect: site_a allocations=1 allocated_bytes=79 live_count=1 live_bytes=79
// expect: site_b allocations=0
#include "case.h"

#if defined(PLUGIN_A)
MALLOC_SITE(site_a, 79)
#elif defined(PLUGIN_B)
MALLOC_SITE(site_b, 80)
#else
int main(void) {
    CHECK(mkdir("elsewhere", 0755) == 0 && rename("b.so", "elsewhere/a.so") == 0);
    void *plugin = dlopen("./a.so", RTLD_NOW);
    CHECK(chdir("elsewhere") == 0 && call_in(plugin, "site_a"));
}
#endif
