// A host without the C++ library loads a C++ plugin locally, so operator new has no global
// definition to forward to. bad_alloc and the new_handler must work there.
// plugin: -DPLUGIN cpp.so
// flags: -Wl,--as-needed -fno-exceptions
// expect: site_plugin allocations=6 allocated_bytes=612 live_count=3 live_bytes=228
#include "case.h"

#ifdef PLUGIN
#include <new>

static volatile size_t huge = SIZE_MAX / 4;
static int handled;

SITE void *site_plugin() {
    void *volatile block = operator new(128, std::align_val_t{64});
    operator delete(block, std::align_val_t{64});
    return new char[76];
}

SITE void *fail() {
    handled = 0;
    std::set_new_handler([] { handled++, std::set_new_handler(nullptr); });
    try {
        return operator new(huge);
    } catch (const std::bad_alloc &) {
        return handled == 1 && !operator new(huge, std::nothrow) ? &handled : nullptr;
    }
}
#else
int main() {
    CHECK(!dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD));
    REPEAT(3) {
        void *plugin = dlopen("./cpp.so", RTLD_NOW | RTLD_LOCAL);
        CHECK(call_in(plugin, "site_plugin") && call_in(plugin, "fail") && dlclose(plugin) == 0);
    }
}
#endif
