// A parent and three workers, which fill a cache and leak. The argument is a number N.
//
//   process   entries       end
//   parent    N, then 2 N   exits; with a second argument it answers "ok" and waits after the first N
//   worker 1  3 N           exits
//   worker 2  4 N           exits with status 3
//   worker 3  5 N           is killed by SIGTERM
//
// An entry has 16 bytes and a body of 1,000. Each process also leaks one body, which is far less
// than 5% of its site, a cycle of two blocks of 48 bytes, and a list of 3 blocks of 64 bytes.
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa)) static
#define KEEP(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

struct entry {
    struct entry *next;
    char *body;
};
struct cache {
    struct entry *entries;
    char *name;
};
struct peer {
    struct peer *other;
    char text[40];
};
struct cache *g_cache;

APART void add_entry(int is_lost) {
    char *body = calloc(1, 1000);
    KEEP(body);
    if (is_lost) return;
    struct entry *entry = calloc(1, sizeof *entry);
    *entry = (struct entry){g_cache->entries, body};
    g_cache->entries = entry;
}

APART void lose_peers(void) {
    struct peer *first = calloc(1, sizeof *first);
    struct peer *second = calloc(1, sizeof *second);
    first->other = second, second->other = first;
    KEEP(first);
}

APART void lose_list(int length) {
    void **head = NULL;
    for (int i = 0; i < length; i++) {
        void **node = calloc(1, 64);
        *node = head, head = node;
    }
    KEEP(head);
}

APART void fill(int count, int lost) {
    for (int i = 0; i < count + lost; i++) add_entry(i < lost);
}

APART void work(int count) {
    g_cache = calloc(1, sizeof *g_cache);
    g_cache->name = calloc(1, 30);
    lose_peers();
    lose_list(3);
    fill(count, 1);
}

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 0;
    for (int worker = 1; worker <= 3; worker++) {
        if (fork() == 0) {
            work((2 + worker) * count);
            if (worker == 3) raise(SIGTERM);
            usleep(30000);
            exit(worker == 2 ? 3 : 0);
        }
        // The collector reads how it has ended before it is reaped.
        if (worker == 3) usleep(200000);
        wait(NULL);
    }
    work(count);
    char line[16];
    if (argc > 2 && (write(1, "ok\n", 3) != 3 || read(0, line, sizeof line) < 0)) return 1;
    usleep(30000);
    fill(count, 0);
    return 0;
}
