// One line allocates blocks of 1 MiB, which it frees, and 20,000 of 200 bytes, which it keeps.
// With an argument, it prints a line at its end and waits for one.
#include <stdlib.h>
#include <unistd.h>

void *volatile g_block;

__attribute__((noipa)) void obtain(size_t size) { g_block = malloc(size); }
__attribute__((noipa)) void only_large(void) { g_block = malloc(1 << 20); }

int main(int argc, char **) {
    for (int turn = 0; turn < 22000; turn++) {
        int large = turn % 11 == 0;
        obtain(large ? 1 << 20 : 200);
        if (large) free(g_block);
        if (turn % 500 == 0) usleep(2000);
    }
    only_large();
    char line;
    return argc > 1 && (write(1, "ready\n", 6) < 0 || read(0, &line, 1) < 0);
}
