// An executable whose malloc has a lock, and whose operator new gives each block a header. Its only
// thread spends most of its time in `check_pool`, with the lock held. Meanwhile it has the C++
// runtime free strings, old and new. It ends with its input.
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "pool.h"

#define APART __attribute__((noipa))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
HELPER void lock() { pthread_mutex_lock(&mutex); }
HELPER void unlock() { pthread_mutex_unlock(&mutex); }

extern "C" {
APART void *malloc(size_t size) noexcept {
    lock();
    void *block = pool_take(size);
    return unlock(), block;
}
APART void free(void *block) noexcept { lock(), pool_give(block), unlock(); }
APART void *calloc(size_t count, size_t size) noexcept {
    void *block = malloc(count * size);
    return block ? memset(block, 0, count * size) : nullptr;
}
APART void *realloc(void *old, size_t size) noexcept {
    void *block = malloc(size);
    size_t had = old ? 16 * static_cast<size_t *>(old)[-1] : 0;
    if (block && old) memcpy(block, old, had < size ? had : size);
    return free(old), block;
}
}

enum : size_t { MARK = 0x5ca1ab1e };
static size_t live_objects;

APART void *operator new(size_t size) {
    size_t *header = static_cast<size_t *>(malloc(size + HEADER));
    if (!header) abort();
    *header = MARK;
    return live_objects++, header + 2;
}
APART void operator delete(void *block) noexcept {
    size_t *header = static_cast<size_t *>(block) - 2;
    if (*header != MARK) abort();
    live_objects--, free(header);
}
APART void operator delete(void *block, size_t) noexcept { operator delete(block); }

APART static void check_pool() { lock(), usleep(20000), unlock(); }

int main() {
    auto *kept = new std::runtime_error("a text that is on the heap");
    if (puts("ok") < 0 || fflush(stdout)) return 1;
    for (pollfd input = {0, POLLIN, 0}; !poll(&input, 1, 2);) {
        check_pool();
        delete kept;
        kept = new std::runtime_error("a text that is on the heap");
    }
    delete kept;
    return live_objects != 0;
}
