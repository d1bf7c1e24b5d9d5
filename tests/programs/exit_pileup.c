// A server in small: one short connection after another, each in a child that fills 8 MiB, and at most
// 40 children. Says how many connections it had to refuse.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile keep;

static void serve(int client) {
    for (int i = 0; i < 1000; i++) {
        void **block = memset(malloc(8192), 1, 8192);
        *block = keep, keep = block;
    }
    close(client);
    exit(0);
}

int main(void) {
    int children = 0, refused = 0;
    for (int i = 0; i < 300; i++) {
        // The next client comes once this one is served, so a slow machine makes no queue.
        int served[2];
        if (pipe(served)) return 3;
        while (waitpid(-1, NULL, WNOHANG) > 0) children--;
        if (children >= 40) refused++;
        else if (fork() == 0) serve(served[1]);
        else children++;
        close(served[1]);
        if (read(served[0], &(char){0}, 1) != 0 || close(served[0])) return 3;
    }
    while (wait(NULL) > 0) {}
    printf("refused %d\n", refused);
}
