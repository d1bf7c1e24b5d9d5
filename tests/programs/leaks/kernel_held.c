// Leaves the only pointers to some blocks with the kernel, and loses a signal stack of 40,000 bytes that
// it has replaced. Built with -DWITH_RING it loses nothing, and has requests of an io_uring in progress:
// one for the argument `ring`, and else more than the ring shows. For `alone` it has no second thread.
// It says "ok", and exits at the end of its input.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : _exit(2))
static pthread_barrier_t both;
static int idle[2];

__attribute__((noipa)) static void install_stack(size_t size) {
    CHECK(!sigaltstack(&(stack_t){.ss_sp = malloc(size), .ss_size = size}, NULL));
}

__attribute__((noipa)) static void register_blocks(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    int timer;
    event.sigev_value.sival_ptr = malloc(100);
    CHECK(!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer));
    struct epoll_event wanted = {EPOLLIN, {.ptr = malloc(200)}};
    CHECK(!epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, idle[0], &wanted));
}

#ifdef WITH_RING
#include <linux/io_uring.h>

__attribute__((noipa)) static void submit(int count) {
    struct io_uring_params shape = {0};
    int ring = syscall(SYS_io_uring_setup, 2, &shape), access = PROT_READ | PROT_WRITE;
    if (ring < 0) _exit(3);
    char *queue = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQES);
    for (int i = 0; i < count; i++) {
        *request = (struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD, .fd = idle[0], .poll_events = 1};
        request->user_data = (unsigned long)malloc(300);
        ++*(unsigned *)(queue + shape.sq_off.tail);
        CHECK(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
    }
}
#endif

__attribute__((noipa)) static void wipe_stack(void) {
    char bytes[16384];
    explicit_bzero(bytes, sizeof bytes);
}

static void *work(void *unused) {
    install_stack(50000);
    wipe_stack();
    pthread_barrier_wait(&both);
    for (;;) pause();
    return unused;
}

int main(int argc, char **argv) {
    CHECK(!pipe(idle));
#ifdef WITH_RING
    submit(strcmp(argv[argc - 1], "ring") ? 5 : 1);
#else
    install_stack(40000);
#endif
    install_stack(60000);
    register_blocks();
    pthread_t thread;
    pthread_barrier_init(&both, NULL, 2);
    if (strcmp(argv[argc - 1], "alone")) {
        pthread_create(&thread, NULL, work, NULL);
        pthread_barrier_wait(&both);
    }
    wipe_stack();
    char byte;
    CHECK(write(1, "ok\n", 3) == 3);
    while (read(0, &byte, 1) > 0) {}
}
