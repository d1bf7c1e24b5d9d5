// An executable that defines malloc. The compiler sees all of it, so `site_registers` keeps its
// values in registers that any other call would change. With -DINLINED it has a copy of malloc.
#include "pool.h"

#ifdef INLINED
#define ENTRY __attribute__((always_inline)) extern inline
#else
#define ENTRY __attribute__((noinline, noclone))
#endif

ENTRY void *malloc(size_t size) { return pool_take(size); }

__attribute__((noinline, noclone)) void free(void *block) { pool_give(block); }

__attribute__((noinline, noclone)) void *calloc(size_t count, size_t size) {
    void *block = pool_take(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

__attribute__((noinline, noclone)) void *realloc(void *old, size_t size) {
    void *block = pool_take(size);
    size_t had = old ? 16 * ((size_t *)old)[-1] : 0;
    if (block && old) memcpy(block, old, had < size ? had : size);
    if (block) free(old);
    return block;
}

void *volatile kept[100];
volatile long one = 1;

__attribute__((noipa)) static int site_registers(void) {
    long a = one, b = a + one, c = b + one, d = c + one, e = d + one, f = e + one, g = f + one;
    double x = (double)one, y = x + (double)one;
    for (int i = 0; i < 100; i++) {
        free(kept[i] = malloc(40));
        kept[i] = malloc(24);
        a += b, b += c, c += d, d += e, e += f, f += g, x += y, y += 1;
    }
    return a == 8816359896L && x == 5151;
}

__attribute__((noipa)) static void site_library(void) {
    for (int i = 0; i < 10; i++) kept[i] = realloc(strdup("sixteen letters."), 100);
}

int main(int argc, char **argv) {
    (void)argv;
    wait_for_attach(argc);
    int is_right = site_registers();
    site_library();
    return !is_right;
}
