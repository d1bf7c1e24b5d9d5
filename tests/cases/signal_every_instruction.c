// Single-steps itself, and allocates in the handler after each instruction: in prologues,
// epilogues, the PLT and the vDSO. On aarch64, where no program can step itself, a timer stands in.
// flags: -Wl,-z,now
// expect: site_trap allocations=5000 allocated_bytes=450000 live_count=0 live_bytes=0
// expect: via_stepped allocations=5000 allocated_bytes=450000 live_count=0 live_bytes=0
#include "case.h"
#include <time.h>
#include <ucontext.h>

enum { STEPS = 5000 };
static volatile int steps;

MALLOC_SITE(site_trap, 90)

#ifdef __aarch64__
enum { STEP_SIGNAL = SIGALRM };
#define START_STEPPING() step(NULL, 1)

static void step(ucontext_t *unused, int again) {
    if (again) ualarm(20 + steps % 200, 0);
}
#else
enum { STEP_SIGNAL = SIGTRAP, TRAP_FLAG = 0x100 };
#define START_STEPPING() __asm__ volatile("int3" ::: "memory")

static void step(ucontext_t *context, int again) {
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
    *flags = again ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}
#endif

static void on_trap(int number, siginfo_t *info, void *context) {
    CHECK(number == info->si_signo);
    free(site_trap());
    step(context, ++steps < STEPS);
}

SITE int work(int size) {
    char text[size];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    memset(text, '1', size);
    text[2] = 0;
    return atoi(text);
}

SITE void via_stepped(void) {
    START_STEPPING();
    while (steps < STEPS) CHECK(work(40 + steps % 64) == 11);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(STEP_SIGNAL, &action, NULL) == 0);
    via_stepped();
}
