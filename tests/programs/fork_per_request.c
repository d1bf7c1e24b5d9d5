// Forks 40 children, one at a time. Each takes 1 MiB and leaves it to the kernel.
// With an argument they all run at once, and end together. With -DLEAK they forget their blocks.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept[16];

__attribute__((noipa)) static void serve(void) {
    for (int i = 0; i < 16; i++) kept[i] = malloc(65536), usleep(200);
#ifdef LEAK
    for (int i = 0; i < 16; i++) kept[i] = NULL;
#endif
}

int main(int argc, char **argv) {
    (void)argv;
    int served[2], release[2];
    char byte;
    if (pipe(served) != 0 || pipe(release) != 0) return 1;
    for (int i = 0; i < 40; i++) {
        if (fork() == 0) {
            serve();
            close(release[1]);
            _exit(write(served[1], "", 1) != 1 || (argc > 1 && read(release[0], &byte, 1) != 0));
        }
        if (read(served[0], &byte, 1) != 1) return 1;
        if (argc == 1) wait(NULL);
    }
    close(release[1]);
    while (wait(NULL) > 0) {}
}
