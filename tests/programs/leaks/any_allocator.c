// Leaks and holds the same blocks under any allocator. Each kind has its own size:
//
//   leaked   10 of 1001 directly, 1 of 1002 with 5 of 1003, a cycle of 2 of 1004, 600 of 1005 and
//            1 of 1006 that only freed blocks point to, and 20000 of 48 that the caches have had
//   held     100 of 2001 by g_list, 50 of 2002 by a mapping, 1 of 2003 by t_block,
//            1 of 2004 by memory from sbrk, and 1 of 2005 by g_early, through an earlier block
//
// With "fork" a child does that, with "thread" half of it is done in one, and with "wait" the
// program then prints "ok" and waits for the end of its input. With "holes" it has 3 MiB live among
// 45 MiB that it has freed, a mapping of 32 MiB and a variable of 16 MiB, and waits.
// -DSECOND=name and -DSECOND_FREE=name take every other block from a second allocator.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SECOND
#define SECOND malloc
#define SECOND_FREE free
#endif
void *SECOND(size_t);
void SECOND_FREE(void *);

#define APART __attribute__((noipa)) static
#define MANY 20000
// Allocators keep their own links in the first words of a free block.
#define LINK 4

void *volatile g_list;
void *volatile *volatile g_early;
char g_buffer[16 << 20];
__thread void *volatile t_block;

APART void **make(int second, size_t size, void *next) {
    void **block = memset(second % 2 ? SECOND(size) : malloc(size), 0, size);
    block[LINK] = next;
    return block;
}

APART void drop(int second, void *block) { (second % 2 ? SECOND_FREE : free)(block); }

APART void **own_mapping(size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return memset(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0), 0, size);
}

APART void leak(void) {
    for (int i = 0; i < 10; i++) make(i, 1001, NULL);
    void **parent = make(0, 1002, NULL);
    for (int i = 0; i < 5; i++) parent[i] = make(i, 1003, NULL);
    void **first = make(0, 1004, NULL);
    first[LINK] = make(1, 1004, first);

    void **table = own_mapping(MANY * sizeof *table);
    for (int i = 0; i < MANY; i++) table[i] = make(i, 48, NULL);
    for (int i = 0; i < MANY; i++) drop(i, table[i]);
    munmap(table, MANY * sizeof *table);
    for (int i = 0; i < MANY; i++) make(i, 48, NULL);
}

APART void *free_the_owners(void *unused) {
    void **owners = NULL;
    for (int i = 0; i < 300; i++) {
        owners = make(i, 64, owners);
        owners[LINK + 1] = make(i + 1, 1005, NULL);
    }
    for (int i = 299; owners; i--) {
        void **next = owners[LINK];
        drop(i, owners);
        owners = next;
    }
    return unused;
}

APART void hold(void) {
    for (int i = 0; i < 100; i++) g_list = make(i, 2001, g_list);
    void **table = own_mapping(1 << 20);
    for (int i = 0; i < 50; i++) table[i * 1000] = make(i, 2002, NULL);
    t_block = make(0, 2003, NULL);
    void **taken = sbrk(4096);
    taken[64] = make(1, 2004, NULL);
    g_early[LINK] = make(0, 2005, NULL);
}

APART void make_holes(void) {
    enum { COUNT = 3 << 16 };
    memset(g_buffer, 1, sizeof g_buffer);
    void **table = own_mapping(32 << 20);
    for (int i = 0; i < COUNT; i++) table[i] = make(i / (COUNT / 2), 256, NULL);
    for (int i = 0; i < COUNT; i++) {
        if (i % 16) drop(i / (COUNT / 2), table[i]);
    }
}

APART void clear_stack(void) {
    char below[1 << 16];
    explicit_bzero(below, sizeof below);
}

APART void work(int has_thread) {
    drop(1, make(1, 100000, make(0, 1006, NULL)));
    leak();
    hold();
    pthread_t thread;
    if (!has_thread) free_the_owners(NULL);
    else if (pthread_create(&thread, NULL, free_the_owners, NULL) || pthread_join(thread, NULL))
        abort();
    free_the_owners(NULL);
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    g_early = make(0, 3000, NULL);
    int status = 0;
    if (!strcmp(how, "fork") && fork() > 0) return wait(&status) < 0 || status;
    if (!strcmp(how, "holes")) make_holes();
    else work(!strcmp(how, "thread"));
    clear_stack();
    char byte;
    if (strcmp(how, "holes") && strcmp(how, "wait")) return 0;
    return write(1, "ok\n", 3) != 3 || read(0, &byte, 1) < 0;
}
