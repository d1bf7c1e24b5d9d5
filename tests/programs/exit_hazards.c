// Says "ready", and exits at the end of its input, in a state in which any wait or signal of
// heaptrace's would crash it. The argument names the state.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long *volatile ticks;
static void tick(int unused) { ++*ticks; }

// Uses up all but a little of its stack, and sleeps there.
static void *sleep_on_full_stack(void *unused) {
    pthread_attr_t own;
    void *bottom;
    size_t size;
    pthread_getattr_np(pthread_self(), &own);
    pthread_attr_getstack(&own, &bottom, &size);
    usleep(1);
    char *volatile rest = alloca((char *)&size - (char *)bottom - 500);
    for (*rest = 0;;) usleep(100000);
    return unused;
}

// The handler crashes half a second from now, if it runs.
static void destroy_and_arm(void) {
    ticks = NULL;
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 0}, {0, 500000000}}, NULL);
}

int main(int count, char **arguments) {
    if (count != 2) return 3;
    ticks = calloc(1, sizeof *ticks);
    if (!strcmp(arguments[1], "timer")) {
        signal(SIGALRM, tick);
        atexit(destroy_and_arm);
    } else {
        pthread_t thread;
        pthread_create(&thread, NULL, sleep_on_full_stack, NULL);
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
    puts("buffered");
    // More than a pipe is sure to take.
    static char buffer[1 << 16];
    FILE *sink = fopen("/dev/null", "w");
    setvbuf(sink, buffer, _IOFBF, sizeof buffer);
    for (int i = 0; i < 9000; i++) fputc('x', sink);
}
