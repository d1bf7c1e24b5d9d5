// Single-steps itself, and allocates in the handler after each instruction: in prologues,
// epilogues, the PLT and the vDSO.
// flags: -Wl,-z,now
// expect: site_trap allocations=5000 allocated_bytes=450000 live_count=0 live_bytes=0
// expect: via_stepped allocations=5000 allocated_bytes=450000 live_count=0 live_bytes=0
#include "case.h"
#include <time.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, STEPS = 5000 };
static volatile int steps;

MALLOC_SITE(site_trap, 90)

static void on_trap(int number, siginfo_t *info, void *context) {
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    CHECK(number == info->si_signo);
    free(site_trap());
    *flags = ++steps < STEPS ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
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
    __asm__ volatile("int3" ::: "memory");
    while (steps < STEPS) CHECK(work(40 + steps % 64) == 11);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    via_stepped();
}
