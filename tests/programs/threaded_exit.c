// At the end of its input, fills 32 MiB and exits with status 7 while other threads are alive.
// Arguments: how it exits, and whether one thread watches the exit or many sleep.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char *volatile block;
static volatile int destroyed;
static pthread_barrier_t started;

__attribute__((destructor)) static void destroy(void) { destroyed = 1; }

// Fails the program if it gets to run while the main thread waits among destroyed objects.
static void *watch(void *unused) {
    char path[64], call[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", getpid());
    int file = open(path, O_RDONLY);
    pthread_barrier_wait(&started);
    while (!destroyed) usleep(100);
    while (pread(file, call, sizeof call - 1, 0) <= 0 || atoi(call) != SYS_futex) {}
    syscall(SYS_exit_group, 1);
    return unused;
}

// Fails the program if its sleep is interrupted.
static void *doze(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    pthread_barrier_wait(&started);
    poll(NULL, 0, -1);
    syscall(SYS_exit_group, 2);
    return unused;
}

static void *leave(void *unused) {
    exit(7);
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3) return 3;
    int watches = !strcmp(argv[2], "watch"), count = watches ? 1 : 100;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, count + 1);
    for (int i = 0; i < count; i++) pthread_create(&thread, NULL, watches ? watch : doze, NULL);
    pthread_barrier_wait(&started);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
    block = memset(malloc(32 << 20), 1, 32 << 20);
    puts("buffered");
    if (!strcmp(argv[1], "_exit")) _exit(7);
    if (!strcmp(argv[1], "thread")) {
        pthread_create(&thread, NULL, leave, NULL);
        pthread_exit(NULL);
    }
    return 7;
}
