// The main thread and another one each free 100 structs without their members, which loses 200 blocks
// of 1,000 bytes. The freed structs lie in malloc's caches and bins, with their pointers.
// The argument shapes the heap. It says "ok", and exits at the end of its input.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 100, HELD = 2500 };
struct owner {
    long fields[5];
    char *member;
};
static const char *how;
static pthread_barrier_t both;
// Blocks without pointers. For `large`, each thread has more than a heap of four huge pages takes.
void *g_held[2][HELD], **g_own;

__attribute__((noipa)) static void lose(void **held) {
    struct owner *volatile owners[COUNT];
    size_t size = strcmp(how, "large") ? 200 : 3560;
    for (int i = 0; i < HELD; i++) {
        held[i] = memset(malloc(size), 'h', size);
        if (i == HELD / 2 && held == g_held[0] && !strcmp(how, "sbrk")) g_own = sbrk(10000);
    }
    for (int i = 0; i < COUNT; i++) {
        owners[i] = malloc(sizeof(struct owner));
        *(char *volatile *)&owners[i]->member = calloc(1, 1000);
    }
    for (int i = 0; i < COUNT; i++) free(owners[i]), owners[i] = NULL;
}

__attribute__((noipa)) static void wipe_stack(void) {
    char bytes[16384];
    explicit_bzero(bytes, sizeof bytes);
}

static void *work(void *held) {
    lose(held);
    wipe_stack();
    pthread_barrier_wait(&both);
    for (;;) pause();
}

int main(int argc, char **argv) {
    how = argv[argc - 1];
    if (!strcmp(how, "second-libc") && !dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW)) return 2;
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&thread, NULL, work, g_held[1]);
    lose(g_held[0]);
    if (g_own) g_own[100] = malloc(3000);
    // Writes over the size of the next chunk.
    if (!strcmp(how, "overflow")) memset((char *)g_held[0][10] + 100, 'x', strlen(how) + 100);
    wipe_stack();
    pthread_barrier_wait(&both);
    usleep(20000);
    char byte;
    if (write(1, "ok\n", 3) != 3) return 2;
    while (read(0, &byte, 1) > 0) {}
}
