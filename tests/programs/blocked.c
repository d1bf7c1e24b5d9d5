// Says "ok", and makes the blocking call that its argument names. A line of input ends the call;
// `sigsuspend` and `pause` wait for SIGUSR1. It exits with 0 if the call went as it should.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };
static unsigned char bytes[SIZE];
static volatile sig_atomic_t signalled;

static void note(int number) { signalled = number; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// A socket whose peer, after a line of input, sends or checks the second half of the bytes.
static int slow_peer(int sends) {
    int ends[2];
    for (int i = 0; i < SIZE; i++) bytes[i] = i % 251;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) exit(3);
    if (fork() != 0) return ends[0];
    static unsigned char got[SIZE];
    if (sends) _exit(write(ends[1], bytes, 9) != 9 || getchar() < 0 || write(ends[1], bytes, 9) != 9);
    _exit(getchar() < 0 || recv(ends[1], got, SIZE, MSG_WAITALL) != SIZE || memcmp(got, bytes, SIZE));
}

static int peer_agrees(void) {
    int status;
    return wait(&status) > 0 && status == 0;
}

static int goes_well(const char *call) {
#define IS(name) if (!strcmp(call, name))
    char byte;
    sigset_t set, none;
    sigemptyset(&none), sigemptyset(&set), sigaddset(&set, SIGUSR1);
    IS("read") return read(0, &byte, 1) == 1;
    IS("poll") return poll(&(struct pollfd){0, POLLIN, 0}, 1, 600000) == 1;
    IS("select") {
        fd_set input;
        FD_ZERO(&input);
        FD_SET(0, &input);
        return select(1, &input, NULL, NULL, &(struct timeval){600, 0}) == 1;
    }
    IS("epoll_wait") {
        struct epoll_event event = {.events = EPOLLIN};
        int epoll = epoll_create1(0);
        return !epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event) && epoll_wait(epoll, &event, 1, -1) == 1;
    }
    IS("nanosleep") {
        double start = now();
        return !nanosleep(&(struct timespec){1, 0}, NULL) && now() - start >= 1 && getchar() > 0;
    }
    IS("pause") return pause() == -1 && errno == EINTR && signalled;
    IS("sigsuspend") {
        sigprocmask(SIG_BLOCK, &set, NULL);
        return sigsuspend(&none) == -1 && signalled && !sigprocmask(SIG_BLOCK, NULL, &set) &&
               sigismember(&set, SIGUSR1) && !sigismember(&set, SIGUSR2);
    }
    IS("write") return write(slow_peer(0), bytes, SIZE) == SIZE && peer_agrees();
    IS("writev") {
        struct iovec parts[] = {{bytes, 7}, {bytes + 7, SIZE - 16}, {bytes + SIZE - 9, 9}};
        return writev(slow_peer(0), parts, 3) == SIZE && peer_agrees();
    }
    IS("recv") return recv(slow_peer(1), bytes, 18, MSG_WAITALL) == 18 && peer_agrees();
    return 0;
}

int main(int count, char **arguments) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    puts("ok");
    fflush(stdout);
    return count != 2 || !goes_well(arguments[1]);
}
