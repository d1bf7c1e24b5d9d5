// Threads that swap blocks through shared slots, until a line of input has come and each busy one has
// done so many rounds. Prints the number of blocks. One is left in each slot.
// Usage: busy_threads BUSY_THREADS NAPPING_THREADS SLOTS ROUNDS
#include "../cases/case.h"

static void *slots[1 << 16];
static long slot_count, rounds, total, busy, told;

SITE void site_swapped(unsigned long slot, size_t size) {
    free(__atomic_exchange_n(&slots[slot % slot_count], malloc(size), __ATOMIC_ACQ_REL));
}

static void *hurry(void *seed) {
    long done = 0;
    while (done < rounds || !__atomic_load_n(&told, __ATOMIC_RELAXED)) {
        site_swapped((long)seed + done++ * 7919, 200);
    }
    __atomic_add_fetch(&total, done, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&busy, 1, __ATOMIC_RELAXED);
    return NULL;
}

// Some naps outlast several passes of the collector, however slow that is. Blocks of these sizes
// stay in the cache of the thread that frees them, so no new block hides a free that came too early.
static void *nap(void *unused) {
    for (int turn = 0; __atomic_load_n(&busy, __ATOMIC_RELAXED); usleep(1000 << turn++ % 4 * 2)) {
        site_swapped(0, 300 + turn % 40 * 16);
        __atomic_add_fetch(&total, 1, __ATOMIC_RELAXED);
    }
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    const long hurrying = busy = atol(argv[1]), count = hurrying + atol(argv[2]);
    slot_count = atol(argv[3]), rounds = atol(argv[4]);
    pthread_t threads[64];
    for (long i = 0; i < count; i++) threads[i] = start_thread(i < hurrying ? hurry : nap, (void *)i);
    dprintf(1, "started\n");
    CHECK(getchar() != EOF);
    __atomic_store_n(&told, 1, __ATOMIC_RELAXED);
    for (long i = 0; i < count; i++) join_thread(threads[i]);
    printf("%ld\n", total);
}
