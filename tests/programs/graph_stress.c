// Does all that a stop could disturb, leaks nothing, and checks that it noticed nothing. It prints
// its pid, and "waited" after one wait of 300 ms. It ends with its input.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { SLOTS = 256 };
_Atomic(void *) g_slots[SLOTS];
static atomic_int done;
static atomic_long received;

static void count(int signal) { received += signal == SIGRTMIN; }

static void *churn(void *seed) {
    unsigned state = (unsigned long)seed;
    long sent = 0;
    for (int i = 0; i < 2000; i++) {
        void *block = atomic_exchange(&g_slots[rand_r(&state) % SLOTS], NULL);
        block = realloc(block, 16 + rand_r(&state) % (i % 64 ? 600 : 300000));
        free(atomic_exchange(&g_slots[rand_r(&state) % SLOTS], block));
        if (i % 16 == 0) sent += pthread_kill(pthread_self(), SIGRTMIN) == 0;
    }
    return (void *)sent;
}

static void *start_threads(void *unused) {
    long sent = 0;
    for (long round = 0; !done; round += 2) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, churn, (void *)(round + i));
        for (int i = 0; i < 2; i++) {
            void *result;
            pthread_join(threads[i], &result);
            sent += (long)result;
        }
        usleep(1000);
    }
    assert(sent == received);
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
    signal(SIGRTMIN, count);
    pthread_t thread;
    pthread_create(&thread, NULL, start_threads, NULL);
    dprintf(1, "%d\n", getpid());

    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    double began = now();
    assert(epoll_wait(epoll, &event, 1, 300) == 0 && now() - began >= 0.3);
    dprintf(1, "waited\n");
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    assert(epoll_wait(epoll, &event, 1, -1) == 1);
    done = 1;
    pthread_join(thread, NULL);
}
