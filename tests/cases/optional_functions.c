// The program finds a function by a weak reference or by dlsym only if its C library has it, as
// Rust's standard library then counts on pidfd_spawnp. Else a plugin's own function of that name stays its own.
// plugin: -DPLUGIN plugin.so
// expect: site_block allocations=1 allocated_bytes=62 live_count=1 live_bytes=62
#include "case.h"

#ifdef PLUGIN
__attribute__((noipa)) void __libc_cfree(void *count) { ++*(int *)count; }

int count_one(void) {
    static int count;
    __libc_cfree(&count);
    return count;
}
#else
MALLOC_SITE(site_block, 62)

__attribute__((weak)) int weak_spawn(void) __asm__("pidfd_spawnp");
static int (*volatile const stored)(void) = weak_spawn;

int main(void) {
    void *c_library = dlopen("libc.so.6", RTLD_NOW);
    CHECK(site_block() && c_library);
    CHECK(!dlsym(RTLD_DEFAULT, "pidfd_spawn") == !dlsym(c_library, "pidfd_spawn"));
    CHECK(dlsym(c_library, "pidfd_spawnp") || (!weak_spawn && !stored));
    // Another allocator may have these.
    if (dlsym(RTLD_DEFAULT, "mallocx") || dlsym(RTLD_DEFAULT, "mi_free") || dlsym(RTLD_DEFAULT, "tc_free")) return 0;
    CHECK(!dlsym(RTLD_DEFAULT, "free_sized") == !dlsym(c_library, "free_sized"));
    CHECK(((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "count_one"))() == 1);
}
#endif
