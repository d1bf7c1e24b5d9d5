// Hand-made fibers whose outermost frame lies at an unreadable page, with nothing to mark the end.
// The stacks shrink at one address, and one lies inside the main stack.
// unverifiable: a full unwind crashes on these stacks
// expect: site_fiber allocations=17 allocated_bytes=1598 live_count=17 live_bytes=1598
// stack: via_fiber site_fiber
#include "case.h"

// Its table claims a frame of 64 bytes, which the new stack does not have.
void run_on(char *top, void (*body)(void));
__asm__(".text\n.type run_on, @function\nrun_on:\n.cfi_startproc\n"
#ifdef __aarch64__
        "stp x19, x30, [sp, -16]!\n.cfi_def_cfa_offset 64\n.cfi_offset x30, -8\n"
        "mov x19, sp\n mov sp, x0\n blr x1\n mov sp, x19\n ldp x19, x30, [sp], 16\n"
#else
        "push %rbx\n.cfi_def_cfa_offset 64\n mov %rsp, %rbx\n mov %rdi, %rsp\n call *%rsi\n"
        "mov %rbx, %rsp\n pop %rbx\n"
#endif
        "ret\n.cfi_endproc\n.size run_on, . - run_on");

MALLOC_SITE(site_fiber, 94)
SITE void via_fiber(void) { site_fiber(); }

int main(void) {
    char *area = guarded(32 * 4096);
    for (int pages = 32; pages > 16; pages--) {
        run_on(area + pages * 4096, via_fiber);
        CHECK(munmap(area + (pages - 1) * 4096, 4096) == 0);
    }
    _Alignas(16) char inside[65536];
    memset(inside, 0x41, sizeof inside);
    run_on(inside + sizeof inside - 64, via_fiber);
}
