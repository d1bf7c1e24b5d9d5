// hold MEGABYTES [FILE [SMALL_BLOCKS]]: takes that much memory. With a file, it then writes its pid
// there, and exits with 7 once the file is gone.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *volatile g_latest;

int main(int argc, char **argv) {
    for (long left = atol(argv[1]); left > 0; left--) {
        g_latest = malloc(1 << 20);
        memset(g_latest, 1, 1 << 20);
    }
    for (long left = argc > 3 ? atol(argv[3]) : 0; left > 0; left--) g_latest = malloc(8);
    FILE *file = argc > 2 ? fopen(argv[2], "w") : NULL;
    if (!file) return 0;
    fprintf(file, "%d\n", getpid());
    fclose(file);
    while (access(argv[2], F_OK) == 0) usleep(100000);
    return 7;
}
