// Keeps 100 blocks of 1,000 bytes, holds 50 of 100,000 for a while, and churns through 10,000 of 64.
// It prints nothing, so these are all its allocations.
#include <stdlib.h>
#include <unistd.h>

void *volatile g_last;
void *volatile g_held[50];

static inline __attribute__((always_inline)) void *make(size_t size) {
    return g_last = malloc(size);
}

__attribute__((noipa)) void keep(void) {
    for (int i = 0; i < 100; i++) make(1000);
}

__attribute__((noipa)) void spike(void) {
    for (int i = 0; i < 50; i++) g_held[i] = malloc(100000);
    usleep(30000);
    for (int i = 0; i < 50; i++) free(g_held[i]);
}

__attribute__((noipa)) void churn(void) {
    for (int i = 0; i < 10000; i++) free(g_last = malloc(64));
}

int main(void) {
    keep();
    usleep(30000);
    spike();
    usleep(30000);
    churn();
    return 0;
}
