// Assembly with no unwind table has a genuine frame of a finished call where a guess would look.
// The guess must not pass in silence.
// expect: site_callback allocations=10 allocated_bytes=880 live_count=10 live_bytes=880
// expect-or-warn: via_decoy allocations=0
// warning: the stacks of 10 allocations
#include "case.h"

void *untabled(void *(*callback)(void), void *decoy);
__asm__(".text\n.type untabled, @function\nuntabled:\n"
#ifdef __aarch64__
        "stp x29, x30, [sp, -32]!\n stp x1, x1, [sp, 16]\n add x29, sp, 16\n blr x0\n"
        "ldp x29, x30, [sp], 32\n"
#else
        "push %rbp\n push %rsi\n push %rsi\n mov %rsp, %rbp\n call *%rdi\n"
        "add $16, %rsp\n pop %rbp\n"
#endif
        "ret\n.size untabled, . - untabled");

MALLOC_SITE(site_callback, 88)
SITE void *return_address(void) { return __builtin_return_address(0); }
SITE void *via_decoy(void) { return return_address(); }

int main(void) { REPEAT(10) CHECK(untabled(site_callback, via_decoy())); }
