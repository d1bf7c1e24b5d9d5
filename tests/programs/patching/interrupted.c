// A thread whose signal handler has interrupted `je_mallocx` after its first byte, and stays there
// until a line comes. It says "ready", and exits with 0 if that call then returns a block.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "pool.h"

__thread int cache;
void trim(void) { madvise(pool, 0, cache); }

__attribute__((used, noipa)) static void *take(size_t size) { return pool_take(size); }

void *je_mallocx(size_t size, int flags);
__asm__(".text; .globl je_mallocx; .type je_mallocx, @function; je_mallocx: .cfi_startproc\n"
        "nop; nop; nop; nop; nop; jmp take; .cfi_endproc; .size je_mallocx, . - je_mallocx");

enum { TRAP_FLAG = 0x100 };

static void step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (registers[REG_RIP] != (greg_t)je_mallocx + 1) return;
    registers[REG_EFL] &= ~TRAP_FLAG;
    char line;
    if (write(1, "ready\n", 6) != 6 || read(0, &line, 1) != 1) _exit(2);
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    return !je_mallocx(100, 0);
}
