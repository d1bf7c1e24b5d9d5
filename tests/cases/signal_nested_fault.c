// A function faults on its very first instruction. The handler raises a second signal, whose
// handler allocates on the alternate stack and jumps out of both.
// expect: site_inner allocations=50 allocated_bytes=4600 live_count=50 live_bytes=4600
// expect: on_fault allocations=50 allocated_bytes=4600
// expect: via_first_instruction allocations=50 allocated_bytes=4600
// expect: via_caller allocations=50 allocated_bytes=4600
// stack: main site_landed
#include "case.h"
#include <setjmp.h>

static sigjmp_buf landing;

MALLOC_SITE(site_inner, 92)
MALLOC_SITE(site_landed, 93)

SITE void on_second(int number) { siglongjmp(landing, site_inner() ? number : 0); }
SITE void on_fault(int number) { CHECK(number && raise(SIGUSR1)); }
SITE int via_first_instruction(const int *address) { return *address; }
SITE int via_caller(const int *address) { return via_first_instruction(address); }

int main(void) {
    stack_t stack = {.ss_sp = guarded(1 << 16), .ss_size = 1 << 16};
    struct sigaction second = {.sa_handler = on_second, .sa_flags = SA_ONSTACK};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &second, NULL) == 0);
    signal(SIGSEGV, on_fault);
    for (volatile int i = 0; i < 50; i++) {
        if (!sigsetjmp(landing, 1)) via_caller((int *)stack.ss_sp - 1);
        site_landed();
    }
}
