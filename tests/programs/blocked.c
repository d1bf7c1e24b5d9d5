// Makes the blocking call that its argument names, or with "all" each in a thread of its own, but
// for those that wait for a signal or a trickle. It says "ok" first, and then what went wrong.
//
// A line of input lets the transfers go on. The calls whose names start with "timed_" wait for their
// timeout, and those that start with "signal_" for SIGUSR1.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/net_tstamp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A timeout that starts over when most of it has passed ends after LATE.
enum { SIZE = 1 << 20, TIMEOUT = 4, LATE = 6 };
static unsigned char bytes[SIZE];
static volatile sig_atomic_t signalled;
static const struct timespec timeout = {TIMEOUT, 0};

#define CALL(name) static int call_##name(void)
#define FAILS(call, error) ((call) == -1 && errno == (error))

static void note(int number) { signalled = number; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// Leaves the input unread, so that every thread and child sees it.
static int await_input(void) { return poll(&(struct pollfd){0, POLLIN, 0}, 1, -1) == 1; }

struct peer {
    int end;
    pid_t pid;
};

// A child that, after the input, takes the bytes in many small reads and checks them.
static struct peer slow_reader(int is_pipe) {
    int ends[2];
    if (is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) exit(3);
    pid_t pid = fork();
    if (pid != 0) return close(ends[0]), (struct peer){ends[1], pid};
    static unsigned char got[SIZE];
    long length = 0, count = await_input();
    while (length < SIZE && count > 0) {
        length += count = read(ends[0], got + length, SIZE - length < 9000 ? SIZE - length : 9000);
        usleep(1000);
    }
    _exit(memcmp(got, bytes, SIZE) != 0);
}

// A child that sends 9 bytes now, and 9 after the input.
static struct peer slow_writer(int kind) {
    int ends[2];
    if (socketpair(AF_UNIX, kind, 0, ends)) exit(3);
    pid_t pid = fork();
    if (pid != 0) return (struct peer){ends[0], pid};
    _exit(write(ends[1], bytes, 9) != 9 || !await_input() || write(ends[1], bytes + 9, 9) != 9);
}

static int agrees(struct peer peer) {
    int status;
    return waitpid(peer.pid, &status, 0) > 0 && status == 0;
}

static int with_timeouts(int socket) {
    struct timeval time = {TIMEOUT, 0};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
    return socket;
}

// A socket with timeouts, which is full and gets nothing.
static int stuck_socket(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) exit(3);
    while (send(ends[0], bytes, 4096, MSG_DONTWAIT) > 0) {}
    return with_timeouts(ends[0]);
}

static int listener(struct sockaddr_in *address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    if (bind(listener, (void *)address, sizeof *address) || listen(listener, 0)) exit(3);
    getsockname(listener, (void *)address, &(socklen_t){sizeof *address});
    return listener;
}

static int file_of_bytes(void) {
    int file = memfd_create("bytes", 0);
    return pwrite(file, bytes, SIZE, 0) == SIZE ? file : -1;
}

static struct iovec parts[] = {{bytes, 7}, {bytes + 7, SIZE - 16}, {bytes + SIZE - 9, 9}};

// Waits without an end.
CALL(poll) { return poll(&(struct pollfd){0, POLLIN, 0}, 1, 600000) == 1; }
CALL(select) {
    fd_set input;
    FD_ZERO(&input);
    FD_SET(0, &input);
    return select(1, &input, NULL, NULL, &(struct timeval){600, 0}) == 1;
}
static int wait_for_input_by_epoll(int millis) {
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    return !epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event) && epoll_wait(epoll, &event, 1, millis) == 1;
}
CALL(epoll_wait) { return wait_for_input_by_epoll(-1); }
CALL(long_epoll_wait) { return wait_for_input_by_epoll(600000); }
CALL(read) {
    struct peer peer = slow_writer(SOCK_STREAM);
    char got[18];
    return read(peer.end, got, 18) == 9 && read(peer.end, got, 18) == 9 && agrees(peer);
}

// Transfers that are partly done.
#define WRITES(name, is_pipe, call)               \
    CALL(name) {                                  \
        struct peer peer = slow_reader(is_pipe);  \
        return (call) == SIZE && agrees(peer);    \
    }
WRITES(write, 0, write(peer.end, bytes, SIZE))
WRITES(write_to_pipe, 1, write(peer.end, bytes, SIZE))
WRITES(writev, 0, writev(peer.end, parts, 3))
WRITES(pwritev2, 1, pwritev2(peer.end, parts, 3, -1, 0))
WRITES(send, 0, send(peer.end, bytes, SIZE, 0))
WRITES(sendmsg, 0, sendmsg(peer.end, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0))
WRITES(sendfile, 0, sendfile(peer.end, file_of_bytes(), NULL, SIZE))
CALL(splice) {
    struct peer peer = slow_reader(0);
    int ends[2];
    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, SIZE) < SIZE || write(ends[1], bytes, SIZE) != SIZE) return 0;
    return splice(ends[0], NULL, peer.end, NULL, 2 * SIZE, 0) == SIZE && agrees(peer);
}
CALL(sendmmsg) {
    struct peer peer = slow_reader(0);
    struct mmsghdr all[] = {{{.msg_iov = parts, .msg_iovlen = 2}, 0}, {{.msg_iov = parts + 2, .msg_iovlen = 1}, 0}};
    return sendmmsg(peer.end, all, 2, 0) == 2 && all[0].msg_len == SIZE - 9 && all[1].msg_len == 9 && agrees(peer);
}
#define READS(name, call)                                                     \
    CALL(name) {                                                              \
        struct peer peer = slow_writer(SOCK_STREAM);                          \
        char got[18] = {0};                                                   \
        return (call) == 18 && !memcmp(got, bytes, 18) && agrees(peer);       \
    }
READS(recv, recv(peer.end, got, 18, MSG_WAITALL))
READS(recvmsg, recvmsg(peer.end, &(struct msghdr){.msg_iov = (struct iovec[]){{got, 12}, {got + 12, 6}}, .msg_iovlen = 2}, MSG_WAITALL))
CALL(recvmmsg) {
    struct peer peer = slow_writer(SOCK_DGRAM);
    char got[18];
    struct iovec halves[] = {{got, 9}, {got + 9, 9}};
    struct mmsghdr all[] = {{{.msg_iov = halves, .msg_iovlen = 1}, 0}, {{.msg_iov = halves + 1, .msg_iovlen = 1}, 0}};
    return recvmmsg(peer.end, all, 2, 0, NULL) == 2 && !memcmp(got, bytes, 18) && agrees(peer) &&
           FAILS(recv(peer.end, got, 1, MSG_DONTWAIT), EAGAIN);
}
// The reader hangs up. The call returns what it has sent, and raises no SIGPIPE.
CALL(write_until_hangup) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 0;
    pid_t pid = fork();
    if (pid == 0) _exit(!await_input() || shutdown(ends[0], SHUT_RDWR));
    long count = write(ends[1], bytes, SIZE);
    return count > 0 && count < SIZE && agrees((struct peer){0, pid});
}
// These do not block, but are cut short all the same.
CALL(getrandom) {
    char *room = malloc(SIZE);
    int file = open("/dev/zero", O_RDONLY), is_whole = 1;
    while (is_whole && poll(&(struct pollfd){0, POLLIN, 0}, 1, 5) == 0)
        is_whole = getrandom(room, SIZE, 0) == SIZE && read(file, room, SIZE) == SIZE;
    return is_whole;
}

// Timeouts.
CALL(timed_nanosleep) { return nanosleep(&timeout, NULL) == 0; }
CALL(timed_epoll_wait) { return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000 * TIMEOUT) == 0; }
CALL(timed_epoll_pwait2) { return syscall(441, epoll_create1(0), &(struct epoll_event){0}, 1, &timeout, NULL, 8) == 0; }
CALL(timed_sigtimedwait) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR2);
    return FAILS(sigtimedwait(&set, NULL, &timeout), EAGAIN);
}
CALL(timed_semtimedop) {
    int set = semget(IPC_PRIVATE, 1, 0600);
    int timed_out = FAILS(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &timeout), EAGAIN);
    return !semctl(set, 0, IPC_RMID) && timed_out;
}
static long get_events(long call) {
    aio_context_t context = 0;
    struct io_event event;
    return syscall(SYS_io_setup, 1, &context) ? -1 : syscall(call, context, 1, 1, &event, &timeout, NULL);
}
CALL(timed_io_getevents) { return get_events(SYS_io_getevents) == 0; }
CALL(timed_io_pgetevents) { return get_events(SYS_io_pgetevents) == 0; }
CALL(timed_io_uring) {
    int ring = syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){0});
    // Containers forbid it.
    if (ring < 0) return (errno == EPERM || errno == ENOSYS) && call_timed_nanosleep();
    // Older headers lack io_uring_getevents_arg and its flag.
    long more[] = {0, 0, (long)&timeout}, flags = IORING_ENTER_GETEVENTS | 1 << 3;
    return FAILS(syscall(SYS_io_uring_enter, ring, 0, 1, flags, more, sizeof more), ETIME);
}
CALL(timed_recv) { return FAILS(recv(stuck_socket(), &(char){0}, 1, 0), EAGAIN); }
CALL(timed_send) { return FAILS(send(stuck_socket(), bytes, 4096, 0), EAGAIN); }
CALL(timed_preadv2) { return FAILS(preadv2(stuck_socket(), &(struct iovec){&(char){0}, 1}, 1, -1, 0), EAGAIN); }
CALL(timed_sendfile) { return FAILS(sendfile(stuck_socket(), file_of_bytes(), NULL, SIZE), EAGAIN); }
CALL(timed_splice) {
    int ends[2];
    return !pipe(ends) && FAILS(splice(stuck_socket(), NULL, ends[1], NULL, 100, 0), EAGAIN);
}
CALL(timed_half_recv) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || send(ends[1], bytes, 9, 0) != 9) return 0;
    return recv(with_timeouts(ends[0]), (char[18]){0}, 18, MSG_WAITALL) == 9;
}
CALL(timed_accept) { return FAILS(accept(with_timeouts(listener(&(struct sockaddr_in){0})), NULL, NULL), EAGAIN); }
CALL(timed_connect) {
    struct sockaddr_in address;
    listener(&address);
    // This one fills the queue.
    if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address)) return 0;
    return FAILS(connect(with_timeouts(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof address), EINPROGRESS);
}

// A connection with timeouts, whose peer is a child that does `work` with its own end.
static int connection(void (*work)(int)) {
    struct sockaddr_in address;
    int door = listener(&address), end = socket(AF_INET, SOCK_STREAM, 0);
    if (fork() == 0) work(accept(door, NULL, NULL)), _exit(0);
    return connect(end, (void *)&address, sizeof address) ? -1 : end;
}
static void trickle(int end) {
    for (int i = 0; i < 10 * (LATE + 1) && send(end, bytes, 1, MSG_NOSIGNAL) == 1; i++) usleep(100000);
}
// TCP has one timeout for the whole call. It wakes at each byte, so a first stop can't tell its start.
CALL(trickling_recv) {
    double start = now();
    long count = recv(with_timeouts(connection(trickle)), (char[100]){0}, 100, MSG_WAITALL);
    return count > 0 && now() - start > TIMEOUT - 0.02 && now() - start < LATE;
}
static void answer_in_halves(int end) { send(end, bytes, 9, 0), await_input(), send(end, bytes, 9, 0), recv(end, (char[2]){0}, 2, MSG_WAITALL); }
// The timestamp of what it has sent makes the healthy socket show POLLERR.
CALL(recv_with_timestamp) {
    int end = connection(answer_in_halves), stamps = SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE;
    return !setsockopt(end, SOL_SOCKET, SO_TIMESTAMPING, &stamps, sizeof stamps) && send(end, bytes, 1, 0) == 1 &&
           recv(end, (char[18]){0}, 18, MSG_WAITALL) == 18 && send(end, bytes, 1, 0) == 1;
}
static void reset(int end) {
    setsockopt(end, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    send(end, bytes, 9, 0), await_input();
}
CALL(recv_until_reset) {
    int end = connection(reset);
    return recv(end, (char[18]){0}, 18, MSG_WAITALL) == 9 && FAILS(recv(end, &(char){0}, 1, 0), ECONNRESET);
}

// A signal with a handler still ends a call, whatever its SA_RESTART.
CALL(signal_pause) { return FAILS(pause(), EINTR) && signalled; }
CALL(signal_sigsuspend) {
    sigset_t set, none;
    sigemptyset(&none), sigemptyset(&set), sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return sigsuspend(&none) == -1 && signalled && !sigprocmask(SIG_BLOCK, NULL, &set) &&
           sigismember(&set, SIGUSR1) && !sigismember(&set, SIGUSR2);
}
CALL(signal_epoll_wait) { return FAILS(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 600000), EINTR) && signalled; }
CALL(signal_write) {
    int ends[2];
    return !pipe(ends) && write(ends[1], bytes, SIZE) == fcntl(ends[1], F_GETPIPE_SZ) && signalled;
}

#define ROW(name) {#name, call_##name, 0}
static struct row {
    const char *name;
    int (*call)(void);
    pthread_t thread;
} rows[] = {
    ROW(poll), ROW(select), ROW(epoll_wait), ROW(long_epoll_wait), ROW(read), ROW(write),
    ROW(write_to_pipe), ROW(writev), ROW(pwritev2), ROW(send), ROW(sendmsg), ROW(sendfile),
    ROW(splice), ROW(sendmmsg), ROW(recv), ROW(recvmsg), ROW(recvmmsg), ROW(write_until_hangup),
    ROW(getrandom), ROW(timed_nanosleep), ROW(timed_epoll_wait), ROW(timed_epoll_pwait2),
    ROW(timed_sigtimedwait), ROW(timed_semtimedop), ROW(timed_io_getevents),
    ROW(timed_io_pgetevents), ROW(timed_io_uring), ROW(timed_recv), ROW(timed_send),
    ROW(timed_preadv2), ROW(timed_sendfile), ROW(timed_splice), ROW(timed_half_recv),
    ROW(timed_accept), ROW(timed_connect), ROW(signal_pause), ROW(signal_sigsuspend),
    ROW(recv_with_timestamp), ROW(recv_until_reset), ROW(trickling_recv), ROW(signal_epoll_wait), ROW(signal_write),
};
enum { ROWS = sizeof rows / sizeof *rows };
static volatile int status;

static void *check(void *argument) {
    const struct row *row = argument;
    // The kernel forgets when a thread last ran if it moves it just as that falls asleep.
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    double start = now();
    int is_right = row->call();
    double took = now() - start;
    // The kernel rounds a socket's timeout to its ticks.
    if (!is_right || (!strncmp(row->name, "timed_", 6) && (took < TIMEOUT - 0.02 || took > LATE))) {
        dprintf(2, "%s: %s after %.2f s (%m)\n", row->name, is_right ? "right" : "wrong", took);
        status = 1;
    }
    return NULL;
}

int main(int count, char **arguments) {
    for (int i = 0; i < SIZE; i++) bytes[i] = i % 251;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
    if (count != 2) return 3;
    int is_all = !strcmp(arguments[1], "all");
    // While threads are being released, a child's end can cut another's call short: see "Stops" in
    // docs/reference/guarantees.md.
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    if (is_all) sigprocmask(SIG_BLOCK, &children, NULL);
    puts("ok");
    fflush(stdout);
    for (struct row *row = rows; row < rows + ROWS; row++) {
        if (!strcmp(arguments[1], row->name)) return check(row), status;
        if (is_all && strncmp(row->name, "signal_", 7) && row->call != call_trickling_recv)
            pthread_create(&row->thread, NULL, check, row);
    }
    for (const struct row *row = rows; row < rows + ROWS; row++)
        if (row->thread) pthread_join(row->thread, NULL);
    return is_all ? status : 3;
}
