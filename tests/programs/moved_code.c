// Keeps 100 orders in a list. With an argument, it first moves its code to anonymous memory, as
// programs do for huge pages. -DLIBRARY and -DHOST split it into a library and its caller.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifndef HOST
struct order {
    struct order *next;
    char *note;
} *g_orders;

__attribute__((noipa)) void take_order(void) {
    struct order *order = malloc(sizeof *order);
    order->note = calloc(1, 1000);
    order->next = g_orders;
    g_orders = order;
}
#endif

#ifndef LIBRARY
extern char _init[], etext[];
void take_order(void);

static void move_code(void) {
    char *start = (char *)((uintptr_t)_init & -4096);
    size_t size = (etext - start + 4095) & -4096;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start) exit(2);
}

int main(int argc, char **argv) {
    if (argc > 1) move_code();
    for (int i = 0; i < 100; i++) take_order();
}
#endif
