// Leaks in the ways that fool a conservative scan, and keeps blocks in the ways that it may miss.
// It ends by "return", "exit", "_exit" or "thread" (exit in another thread).
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define KEEP(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

void *g_kept[8];
__thread void *t_local;

APART static void **make(size_t size) { return calloc(1, size); }

// The header of the free chunk after each lies inside it, and glibc's bins point there.
APART static void leak_beside_free_chunks(void) {
    void *holes[40];
    for (int i = 0; i < 40; i++) {
        KEEP(make(24));
        holes[i] = make(2000 + 64 * i);
    }
    KEEP(make(24));
    for (int i = 0; i < 40; i++) free(holes[i]);
}

// The holders go to the thread's cache, the fast bins and the other bins, with their pointers.
APART static void leak_through_freed_holders(void) {
    void **holders[60];
    for (int i = 0; i < 60; i++) (holders[i] = make(i % 2 ? 72 : 520))[4] = make(201);
    for (int i = 0; i < 60; i++) KEEP(holders[i]), free(holders[i]);
}

APART static void leak_shapes(void) {
    void **ring = make(202);
    (*(void ***)ring = make(203))[1] = ring;
    make(1 << 20)[70000] = make(204);
    KEEP(make(0));
    KEEP(aligned_alloc(4096, 8192));
    void **shrunk = make(4000);
    shrunk[400] = make(205);
    KEEP(shrunk);
    g_kept[0] = realloc(shrunk, 3200);
}

APART static void keep_shapes(void) {
    g_kept[1] = (char *)make(301) + 300;
    (*(void ***)&g_kept[2] = make(64 << 20))[5 << 20] = make(302);
    g_kept[3] = make(0);
    t_local = make(303);
}

APART static void *leak_in_thread(void *argument) {
    KEEP(argument);
    t_local = make(206);
    void *volatile on_stack = make(207);
    KEEP(on_stack);
    leak_through_freed_holders();
    return NULL;
}

APART static void leak_in_threads(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, leak_in_thread, make(208));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

// The frames of exit will lie over these copies.
APART static void leak_onto_stack(void) {
    void *block = make(209), *volatile copies[400];
    for (int i = 0; i < 400; i++) copies[i] = block;
    KEEP(copies[0]);
}

APART static void leave(const char *how) {
    if (how[0] == '_') _exit(0);
    if (how[0] != 'r') exit(0);
}

APART static void *end(void *how) {
    void *in_register = make(304);
    leave(how);
    free(in_register);
    return NULL;
}

int main(int argc, char **argv) {
    keep_shapes();
    leak_in_threads();
    leak_shapes();
    leak_through_freed_holders();
    leak_beside_free_chunks();
    if (strcmp(argv[argc - 1], "thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, end, argv[1]);
        pthread_join(thread, NULL);
    }
    end(argv[1]);
    leak_onto_stack();
}
