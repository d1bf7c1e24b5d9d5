// Runs two tests, each in a thread of its name. `index` holds 8,000,000 bytes at once. Later, `parse`
// twice holds 1,000 blocks of ARGUMENT bytes, from two lines in turn, and frees them at once.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

static size_t width;
static void *volatile blocks[1000];

static void free_all(void) {
    for (int i = 0; i < 1000; i++) free(blocks[i]);
}

__attribute__((noipa)) static void build_index(void) {
    for (int i = 0; i < 1000; i++) blocks[i] = malloc(8000);
}

__attribute__((noipa)) static void parse_rows(void) {
    for (int i = 0; i < 1000; i++) blocks[i] = malloc(width);
}

__attribute__((noipa)) static void parse_again(void) {
    for (int i = 0; i < 1000; i++) blocks[i] = calloc(1, width);
}

__attribute__((noipa)) void never_allocates(void) {}

static void *test(void *name) {
    pthread_setname_np(pthread_self(), name);
    if (*(char *)name == 'i') {
        build_index(), free_all();
    } else {
        parse_rows(), free_all(), parse_again(), free_all();
    }
    return NULL;
}

int main(int argc, char **argv) {
    width = argc > 1 ? strtoul(argv[1], NULL, 10) : 2000;
    char *names[] = {"index", "parse"};
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, test, names[i]);
        pthread_join(thread, NULL);
    }
    never_allocates();
}
