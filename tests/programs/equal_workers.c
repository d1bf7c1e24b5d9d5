// Four workers, each with three lists in one struct. The argument is the length of the first one's lists.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct item {
    struct item *next;
    char *text;
};
struct state {
    struct item *sessions, *requests, *log;
} *g_state;

__attribute__((noinline)) static void add(struct item **list, size_t size) {
    struct item *item = calloc(1, sizeof *item);
    item->text = calloc(1, size);
    item->next = *list;
    *list = item;
}

static void work(int count) {
    g_state = calloc(1, sizeof *g_state);
    for (int i = 0; i < count; i++) {
        add(&g_state->sessions, 2984);
        add(&g_state->requests, 1984);
        add(&g_state->log, 984);
    }
}

int main(int argc, char **argv) {
    for (int worker = 0; worker < 4 && argc > 1; worker++) {
        if (fork() == 0) {
            work(atoi(argv[1]) + worker);
            exit(0);
        }
        wait(NULL);
    }
    return 0;
}
