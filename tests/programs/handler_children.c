// Forks three children inside a signal handler, which they never leave, as PostgreSQL 15 does, and
// one outside. Each line of input makes each child allocate one block of 10,000 bytes.
// With "stuck" the signal interrupts the loader, so those three can never be attached to.
#define _GNU_SOURCE
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int orders[4][2], answers[2], children;
static void *volatile kept;

__attribute__((noipa)) static void serve(void) { kept = malloc(10000); }

static void start_child(void) {
    int *own = orders[children++];
    if (pipe(own) != 0 || fork() != 0) return;
    for (int i = 0; i < children; i++) close(orders[i][1]);
    char byte;
    while (write(answers[1], "", 1) == 1 && read(own[0], &byte, 1) == 1) serve();
    _exit(0);
}

static void on_signal(int number) {
    start_child();
    // The last is two handlers deep.
    if (number == SIGUSR1) start_child(), raise(SIGUSR2);
}

static int in_loader(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info, (void)size, (void)data;
    return raise(SIGUSR1) + 1;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (pipe(answers) != 0) return 1;
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    if (argc > 1 && strcmp(argv[1], "stuck") == 0) {
        dl_iterate_phdr(in_loader, NULL);
    } else {
        sigset_t set;
        sigemptyset(&set), sigaddset(&set, SIGUSR1);
        sigprocmask(SIG_BLOCK, &set, NULL);
        raise(SIGUSR1);
        sigprocmask(SIG_UNBLOCK, &set, NULL);
    }
    start_child();
    if (argc > 2) strncpy(argv[0], "server: master ./server -e logs/err", argv[2] - argv[0] + strlen(argv[2]));
    for (char line[16];;) {
        for (int i = 0; i < children; i++) if (read(answers[0], line, 1) != 1) return 1;
        if (puts("ok"), !fgets(line, sizeof line, stdin)) return 0;
        for (int i = 0; i < children; i++) if (write(orders[i][1], "", 1) != 1) return 1;
    }
}
