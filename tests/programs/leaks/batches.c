// Fills g_batch with 4,000 blocks of 1,000 bytes, says "ok" and waits for the end of its input. Then
// it frees three blocks in four and forgets the rest, or with an argument frees all but one.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 4000 };
char *volatile g_batch[COUNT];

__attribute__((noipa)) void fill_batch(int at) { g_batch[at] = memset(malloc(1000), 'b', 1000); }

int main(int argc, char **argv) {
    (void)argv;
    for (int at = 0; at < COUNT; at++) fill_batch(at);
    char byte;
    if (write(1, "ok\n", 3) != 3) return 2;
    while (read(0, &byte, 1) > 0) {}
    for (int at = 0; at < COUNT; at++) {
        if (argc > 1 ? at > 0 : at % 4) free(g_batch[at]);
        g_batch[at] = NULL;
    }
}
