// The loader's pending error survives the first use of each kind of allocation.
// expect: site_first_uses allocations=5 allocated_bytes=320 live_count=0 live_bytes=0
#include "case.h"
#include <malloc.h>
#include <new>

SITE void site_first_uses() {
    void *volatile block = memalign(64, 64);
    block = realloc(block, 64);
    free(block);
    operator delete(block = operator new(64));
    operator delete[](block = operator new[](64, std::nothrow));
    operator delete(block = operator new(64, std::align_val_t{64}), std::align_val_t{64});
}

int main() {
    CHECK(!dlerror() && !dlopen("./not-there.so", RTLD_NOW));
    site_first_uses();
    CHECK(execl("./not-there", "not-there", (char *)NULL) == -1);
    const char *error = dlerror();
    CHECK(error && strstr(error, "not-there.so") && !dlerror());
}
