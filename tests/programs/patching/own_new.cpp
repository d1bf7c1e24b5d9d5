// An executable that defines operator new: on a pool, or with -DWRAPS on malloc, with a header.
#include <cstdlib>
#include <new>

#include "pool.h"

#ifdef WRAPS
static void *take(size_t size) {
    char *block = static_cast<char *>(malloc(size + HEADER));
    return block && size < POOL_BYTES ? block + HEADER : (free(block), nullptr);
}
static void give(void *block) { free(block ? static_cast<char *>(block) - HEADER : nullptr); }
#else
static void *take(size_t size) { return pool_take(size); }
static void give(void *block) { pool_give(block); }
#endif

__attribute__((noipa)) void *operator new(size_t size) {
    for (;;) {
        if (void *block = take(size)) return block;
        if (!std::get_new_handler()) throw std::bad_alloc();
        std::get_new_handler()();
    }
}
__attribute__((noipa)) void operator delete(void *block) noexcept { give(block); }
__attribute__((noipa)) void operator delete(void *block, size_t) noexcept { operator delete(block); }

struct Node {
    char bytes[48];
};
Node *volatile reserve;
void *volatile kept;

__attribute__((noipa)) static void site_reserve() { reserve = new Node; }

// It lies deeper in the stack than the `new` that has thrown.
__attribute__((noipa)) static void site_after_throw() {
    volatile char depth[4096] = {};
    for (int i = depth[0]; i < 10; i++) delete (reserve = new Node), kept = new Node;
}

int main(int argc, char **) {
    wait_for_attach(argc);
    site_reserve();
    std::set_new_handler([] { delete reserve, std::set_new_handler(nullptr); });
    try {
        kept = operator new(POOL_BYTES);
    } catch (const std::bad_alloc &) {
        site_after_throw();
        return 0;
    }
    return 1;
}
