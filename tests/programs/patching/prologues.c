// An allocator with jemalloc's names, whose entry points start in the ways that are hard to patch.
// `je_mallocx` starts with PROLOGUE, and is called 10 times for 100 bytes. The last block stays.
// With -DCLONE, `main` calls a copy of it. With -DPLUGIN it is a library that allocates as it loads.
#include <sys/mman.h>

#include "pool.h"

#ifndef PROLOGUE
#define PROLOGUE "jmp take"
#endif

// These two make a module worth searching.
__thread int cache;
void trim(void) { madvise(pool, 0, cache); }

__attribute__((used, noipa)) static void *take(size_t size) { return pool_take(size); }
__attribute__((used, noipa)) static void give(void *block) { pool_give(block); }
__attribute__((used)) static size_t nothing;

#define FUNCTION(name, code) \
    __asm__(".text; .p2align 4; .globl " name "; .protected " name "; .type " name ", @function\n" \
            name ": .cfi_startproc\n" code "\n.cfi_endproc; .size " name ", . - " name "; .p2align 4")

FUNCTION("je_mallocx", PROLOGUE);
// Two bytes long, and padding after them.
FUNCTION("je_dallocx", "jmp 1f");
FUNCTION("far_give", "1: jmp give");
FUNCTION("je_mallocx.constprop.0", "mov $100, %edi; jmp take");

void *je_mallocx(size_t size, int flags);
void je_dallocx(void *block, int flags);
void *copy(void) __asm__("je_mallocx.constprop.0");

void *volatile kept;

#ifdef PLUGIN
__attribute__((constructor))
#endif
__attribute__((noipa)) static void site_work(void) {
    for (int i = 0; i < 10; i++) {
        je_dallocx(kept, 0);
        kept = je_mallocx(100, 0);
    }
}

int main(int argc, char **argv) {
    (void)argv;
    wait_for_attach(argc);
    site_work();
#ifdef CLONE
    kept = copy();
#endif
    return !kept;
}
