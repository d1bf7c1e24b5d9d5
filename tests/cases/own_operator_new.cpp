// Replaces only the plain operator new and delete, which put a tag before each block. The array,
// sized and nothrow forms must still lead to them.
// expect: site_forms allocations=5 live_count=1
#include "case.h"
#include <new>

extern int news, deletes;

#ifndef FROM_LIBRARY
int news, deletes;

__attribute__((noipa)) void *operator new(size_t size) {
    char *block = static_cast<char *>(malloc(size + 16));
    news++;
    return strcpy(block, "tagged") + 16;
}

__attribute__((noipa)) void operator delete(void *object) noexcept {
    char *block = static_cast<char *>(object) - 16;
    CHECK(!strcmp(block, "tagged"));
    deletes++;
    free(block);
}
#endif

#ifndef PLUGIN
SITE void site_forms() {
    void *volatile block = operator new(40);
    operator delete(block = operator new(40), 40);
    operator delete[](block = operator new[](40));
    operator delete[](block = operator new[](40, std::nothrow), 40);
    operator delete(block = operator new(40, std::nothrow), std::nothrow);
}

int main() {
    site_forms();
    CHECK(news == 5 && deletes == 4);
}
#endif
