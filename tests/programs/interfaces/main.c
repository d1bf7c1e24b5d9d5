// Runs the sites that it is linked with, and prints the name, the allocations, the allocated bytes
// and the live bytes of each. With an argument, it first prints "ready" and waits for a line.
#include <stdio.h>
#include <stdlib.h>

#include "sites.h"

static struct site {
    const char *name;
    void (*run)(void);
    long allocations, bytes, live_bytes;
} sites[256];
static int count;

void add_site(const char *name, void (*run)(void), long allocations, long bytes, long live_bytes) {
    sites[count++] = (struct site){name, run, allocations, bytes, live_bytes};
}

__attribute__((noipa)) void *used(void *block) {
    if (!block) abort();
    return block;
}

PAIR(plain_malloc, 100, malloc(100), free(p))
RESIZE(plain_realloc, 3000, calloc(4, 10), realloc(p, 3000), free(p))

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1 && (puts("ready") < 0 || fflush(stdout) || getchar() < 0)) return 1;
    for (struct site *site = sites; site < sites + count; site++) {
        site->run();
        printf("%s %ld %ld %ld\n", site->name, site->allocations, site->bytes, site->live_bytes);
    }
}
