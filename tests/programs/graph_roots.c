// Holds a block of a size of its own in each kind of root, prints its pid, and then obeys lines:
// "move" reallocates the block of g_moving twice, "renew" replaces that of g_neighbour.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

void *g_start, *g_moving, *g_neighbour, **g_roomy;
struct {
    long count;
    char *middle;
} g_table;
__thread void *t_local;
static sem_t ready;
static ucontext_t main_context, fiber_context;

APART static void *make(size_t size) { return calloc(1, size); }

// Overwrites what earlier calls left on the stack.
APART static void wipe(void) {
    char room[32 << 10];
    explicit_bzero(room, sizeof room);
}

APART static void rest(void) {
    sem_post(&ready);
    for (;;) pause();
}

APART static void *in_frame(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    t_local = make(1004);
    void *volatile held = make(1005);
    wipe();
    rest();
    return held ? unused : NULL;
}

APART static void *in_registers(void *unused) {
    static char signal_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    void *volatile first = make(1006), *volatile second = make(1007);
    wipe();
    sem_post(&ready);
#if defined(__x86_64__)
    __asm__ volatile("mov %0, %%r9; movq %1, %%xmm9; movq $0, %0; movq $0, %1\n"
                     "1: mov %2, %%eax; syscall; jmp 1b"
                     : "+m"(first), "+m"(second)
                     : "i"(SYS_pause));
#else
    __asm__ volatile("ldr x9, %0; ldr d19, %1; str xzr, %0; str xzr, %1\n"
                     "1: mov x0, 0; mov x1, 0; mov x2, 0; mov x3, 0; mov x8, %2; svc 0; b 1b"
                     : "+m"(first), "+m"(second)
                     : "i"(SYS_ppoll)
                     : "x9");
#endif
    return unused;
}

static void handler(int signal) {
    KEEP(signal);
    rest();
}

APART static void *interrupted(void *unused) {
    static char other_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    void *volatile held = make(1008);
    wipe();
    raise(SIGUSR1);
    return held ? unused : NULL;
}

#ifdef __GLIBC__
APART static void fiber(void) {
    void *volatile held = make(1009);
    swapcontext(&fiber_context, &main_context);
    KEEP(held);
}
#endif

APART static void fill(void) {
    g_start = make(1001);
    g_table.middle = (char *)make(1002) + 500;
    t_local = make(1003);

    void **mapped = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapped[100 << 20] = make(1010);
#ifdef __GLIBC__
    getcontext(&fiber_context);
    fiber_context.uc_stack = (stack_t){.ss_sp = mapped, .ss_size = 64 << 10};
    makecontext(&fiber_context, fiber, 0);
    swapcontext(&main_context, &fiber_context);
#else
    mapped[0] = make(1009);
#endif

    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, make(1011));
    putenv(strcpy(make(1012), "PATH=/"));
    KEEP(make(1013));
    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, 0, &(struct epoll_event){.data.ptr = make(1017)});
    g_roomy = make(8);
    g_roomy[malloc_usable_size(g_roomy) / 8 - 1] = make(1018);
    ((void **)g_start)[5] = make(0);

    g_moving = make(1014);
    g_neighbour = make(1015);
}

APART static void obey(const char *order) {
    if (order[0] == 'm') {
        g_moving = realloc(realloc(g_moving, 5000), 1 << 20);
    } else {
        free(g_neighbour);
        g_neighbour = malloc(1015);
    }
}

int main(void) {
    void *(*const threads[])(void *) = {in_frame, in_registers, interrupted};
    for (int i = 0; i < 3; i++) {
        pthread_create(&(pthread_t){0}, NULL, threads[i], NULL);
        sem_wait(&ready);
    }
    fill();
    wipe();
    void *in_main = make(1016);
    char line[16] = "";
    do {
        if (line[0]) obey(line);
        printf("%d\n", getpid());
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    free(in_main);
}
