// Code in another link-map namespace, which has a C library of its own, calls back and allocates.
// plugin: -DPLUGIN apart.so
// expect: site_callback allocations=1 allocated_bytes=83 live_count=1 live_bytes=83
// expect-or-warn: via_namespace allocations=2
// warning: called dlmopen
// stack: main via_namespace site_callback; but on glibc-2.28: site_callback
// That loader does not list the objects of other namespaces, so their frames have no names.
#include "case.h"

#ifdef PLUGIN
SITE void *via_namespace(void *(*callback)(void)) {
    void *volatile own = malloc(84);
    free(own);
    return callback();
}
#else
MALLOC_SITE(site_callback, 83)

int main(void) {
    void *plugin = dlmopen(LM_ID_NEWLM, "./apart.so", RTLD_NOW);
    CHECK(plugin && ((void *(*)(void *(*)(void)))dlsym(plugin, "via_namespace"))(site_callback));
}
#endif
