// Builds a list of N entries with a payload each and leaks ten blocks, in a second thread too, among
// freed blocks. Prints its pid; each line "N" adds N entries. "fork" goes on in a child.
// With WIDE set, the thread first fills more than one heap of its arena, and the kernel merges the
// first of them with a mapping below.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

struct entry {
    struct entry *next;
    void *payload;
    long number;
};
struct entry **g_list;
void *g_large, *g_wide[700];

__attribute__((noipa)) static void *add(void *count) {
    for (long number = 0; number < (long)count; number++) {
        struct entry *entry = malloc(sizeof *entry);
        *entry = (struct entry){*g_list, calloc(1, 104), number};
        *g_list = entry;
    }
    return NULL;
}

__attribute__((noipa)) static void *begin(void *count) {
    void **freed[100];
    for (int i = 0; i < 100; i++) freed[i] = calloc(1, 40 + 80 * (i % 4));
    if (getenv("WIDE") && !g_large)
        for (int i = 0; i < 700; i++) g_wide[i] = malloc(100000);
    add(count);
    for (int i = 0; i < 5; i++) freed[i][3] = calloc(1, 1000);
    for (int i = 0; i < 100; i++) KEEP(freed[i]), free(freed[i]);
    return NULL;
}

__attribute__((noipa)) static void wipe(void) {
    volatile char room[32 << 10];
    for (unsigned i = 0; i < sizeof room; i++) room[i] = 0;
}

int main(int argc, char **argv) {
    void *half = (void *)(atol(argv[argc - 1]) / 2);
    g_list = calloc(1, 24);
    pthread_t thread;
    pthread_create(&thread, NULL, begin, half);
    pthread_join(thread, NULL);
    if (g_wide[0])
        mmap((char *)((long)g_wide[0] >> 26 << 26) - 4096, 4096, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | (__GLIBC_MINOR__ < 39 ? MAP_NORESERVE : 0), -1, 0);
    g_large = calloc(1, 4 << 20);
    begin(half);
    wipe();
    for (char line[32] = "0";;) {
        if (line[0] == 'f' && fork() != 0) return wait(NULL) < 0;
        add((void *)atol(line));
        printf("%d\n", getpid());
        fflush(stdout);
        if (!fgets(line, sizeof line, stdin)) return 0;
    }
}
