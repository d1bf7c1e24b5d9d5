// Fills mimalloc's heap with known blocks, prints what it holds, and waits to be attached to.
//
// It prints its pid, then the count and the usable bytes of the blocks that each of g_main, g_threads,
// g_ended, g_heaps and g_large holds, and of those that it has leaked. Larger blocks that it has freed
// still point to one of the leaked ones. Orders:
//   add      adds 100 blocks to g_new, half of them aligned beyond their size class
//   damage   writes over blocks that it has freed
//   map      fills 32 MiB that it maps itself
//   churn    has its threads allocate and free each other's blocks from now on
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

size_t mi_usable_size(const void *);
void *mi_heap_new(void);
void *mi_heap_malloc(void *, size_t);

enum { THREADS = 3, ENDED = 3, EACH = 700, LEAKS = 40, SLOTS = 4096 };

struct block {
    struct block *next;
    void *stale;
};

struct list {
    struct block *_Atomic first;
    atomic_size_t count, bytes;
};

struct list g_main, g_threads, g_ended, g_heaps, g_large, g_new;
void *g_aligned[3], *g_handles[THREADS][2];
void *_Atomic g_slots[SLOTS];
static struct list leaked;
static struct block *leaks[LEAKS], *foreign[THREADS + ENDED][EACH];
static pthread_barrier_t barrier;

static size_t size_of(int number) {
    static const size_t sizes[] = {16, 24, 40, 64, 100, 200, 500, 1000, 1024, 3000, 6500, 9000};
    return number % 301 == 300 ? 40000 + number * 100UL : sizes[number % 12];
}

static struct block *cleared(void *block) {
    explicit_bzero(block, mi_usable_size(block));
    return block;
}

static void keep(struct list *list, struct block *block) {
    block->next = atomic_exchange(&list->first, block);
    list->count++;
    list->bytes += mi_usable_size(block);
}

static void release(struct block **block, int number) {
    // The C library reuses smaller blocks without clearing them.
    if (mi_usable_size(*block) > 2500) *(void *volatile *)&(*block)->stale = leaks[number % LEAKS];
    free(*block);
    *block = NULL;
}

// Keeps a third, frees a third, and leaves a third for another thread to free.
static void fill(struct list *list, struct block **others) {
    static _Thread_local struct block *own[EACH];
    for (int i = 0; i < EACH; i++) {
        keep(list, cleared(malloc(size_of(i))));
        own[i] = cleared(malloc(size_of(i)));
        others[i] = cleared(malloc(size_of(i)));
    }
    for (int i = 0; i < EACH; i++) release(&own[i], i);
}

static __attribute__((noinline)) void clear_stack(void) {
    char room[1 << 16];
    explicit_bzero(room, sizeof room);
}

static void *end(void *others) {
    fill(&g_ended, others);
    clear_stack();
    return NULL;
}

static void *stay(void *argument) {
    size_t number = (size_t)argument;
    fill(&g_threads, foreign[number]);
    // The second one stays empty.
    for (int i = 0; i < 2; i++) g_handles[number][i] = mi_heap_new();
    for (int i = 0; i < 200; i++) keep(&g_heaps, cleared(mi_heap_malloc(g_handles[number][0], size_of(i))));
    clear_stack();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (unsigned seed = number;;) {
        int random = rand_r(&seed);
        free(atomic_exchange(&g_slots[random % SLOTS], calloc(1, size_of(random / SLOTS % 1000))));
    }
    return NULL;
}

static __attribute__((noinline)) void build(void) {
    // mimalloc may leave a pointer to the next block before an aligned address. No other has these sizes.
    for (size_t i = 0, size = 2048; i < 3; i++, size <<= 7) {
        if ((g_aligned[i] = aligned_alloc(size, size))) memset(g_aligned[i], 0, 2048);
    }
    for (int i = 0; i < LEAKS; i++) keep(&leaked, leaks[i] = cleared(malloc(size_of(i))));
    for (int i = 0; i < LEAKS; i++) leaks[i]->next = NULL;
    pthread_t thread;
    for (size_t i = 0; i < THREADS; i++) pthread_create(&thread, NULL, stay, (void *)i);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ENDED; i++) {
        pthread_create(&thread, NULL, end, foreign[THREADS + i]);
        pthread_join(thread, NULL);
    }
    static struct block *own[EACH];
    fill(&g_main, own);
    for (size_t size = 100 << 10; size < 100 << 20; size *= 3) {
        struct block *gone = calloc(1, size);
        keep(&g_large, calloc(1, size));
        release(&gone, 0);
    }
    for (int i = 0; i < EACH; i++) {
        release(&own[i], i);
        for (int j = 0; j < THREADS + ENDED; j++) release(&foreign[j][i], i);
    }
    explicit_bzero(leaks, sizeof leaks);
    leaked.first = NULL;
}

static void damage(void) {
    static void *volatile blocks[100];
    for (int i = 0; i < 100; i++) blocks[i] = malloc(i % 2 ? 320 : 768);
    for (int i = 0; i < 50; i++) free(blocks[i]);
    for (int i = 0; i < 50; i++) *(volatile size_t *)blocks[i] = 0x4141414141414141;
}

static void map(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    memset(mmap(NULL, 32 << 20, PROT_READ | PROT_WRITE, flags, -1, 0), 1, 32 << 20);
}

int main(void) {
    static char buffers[2][BUFSIZ];
    setvbuf(stdin, buffers[0], _IOFBF, BUFSIZ);
    setvbuf(stdout, buffers[1], _IOFBF, BUFSIZ);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    build();
    clear_stack();
    printf("%d", getpid());
    struct list *lists[] = {&g_main, &g_threads, &g_ended, &g_heaps, &g_large, &leaked};
    for (int i = 0; i < 6; i++) printf(" %zu %zu", lists[i]->count, lists[i]->bytes);
    puts("");
    for (char order[16]; !fflush(stdout) && fgets(order, sizeof order, stdin); puts("ok")) {
        if (order[0] == 'd') damage();
        if (order[0] == 'm') map();
        if (order[0] == 'c') pthread_barrier_wait(&barrier);
        for (int i = 0; order[0] == 'a' && i < 100; i++) {
            void *block = NULL;
            if (posix_memalign(&block, i % 2 ? 16 : 512, 80)) return 1;
            keep(&g_new, cleared(block));
        }
    }
    _exit(0);
}
