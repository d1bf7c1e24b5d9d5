// A plugin allocates in an ifunc resolver, while the loader is still relocating it.
// plugin: -DPLUGIN resolving.so
// unverifiable: a full unwind finds no table for a library that is being relocated
// expect: site_resolving allocations=1 allocated_bytes=33 live_count=1 live_bytes=33
// expect: site_resolved allocations=1 allocated_bytes=34 live_count=1 live_bytes=34
// stack: site_entry site_resolved
#include "case.h"

#ifdef PLUGIN
static MALLOC_SITE(site_resolving, 33)
static MALLOC_SITE(site_resolved, 34)

static void *(*resolve(void))(void) { return site_resolving() ? site_resolved : NULL; }
static void *chosen(void) __attribute__((ifunc("resolve")));

SITE void *site_entry(void) { return chosen(); }
#else
int main(void) { CHECK(call_in(dlopen("./resolving.so", RTLD_NOW), "site_entry")); }
#endif
