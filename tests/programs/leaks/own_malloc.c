// A malloc with a free list for each size. It takes its memory as a macro says:
//
//   FROM_MMAP, FROM_SBRK   as it needs more
//   FROM_ARRAY             from a static array
//   FROM_CONSTRUCTOR       from one mapping that is made before any call
//   FROM_KERNEL            by a system call that no library sees
//
// With AS_OPERATORS it is operator new and operator delete.
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef AS_OPERATORS
#define malloc _Znwm
#define free _ZdlPv
#endif

#define ARENA (80 << 20)
#define PIECE (1 << 20)
#define FLAGS (MAP_PRIVATE | MAP_ANONYMOUS)
#define CLASSES 8192

static void **free_lists[CLASSES];
static char *next, *end, lock;

#if defined FROM_ARRAY
static _Alignas(16) char arena[ARENA];
static char *more(size_t *size) { return next ? NULL : (*size = ARENA, arena); }
#elif defined FROM_CONSTRUCTOR
static char *more(size_t *size) {
    *size = ARENA;
    return next ? NULL : mmap(NULL, ARENA, PROT_READ | PROT_WRITE, FLAGS, -1, 0);
}
__attribute__((constructor)) static void prepare(void) {
    size_t size;
    if (!next) next = more(&size), end = next + size;
}
#elif defined FROM_SBRK
static char *more(size_t *size) { return sbrk(*size); }
#elif defined FROM_KERNEL && defined __x86_64__
static char *more(size_t *size) {
    register long flags __asm__("r10") = FLAGS, file __asm__("r8") = -1, offset __asm__("r9") = 0;
    char *result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(SYS_mmap), "D"(0), "S"(*size), "d"(PROT_READ | PROT_WRITE), "r"(flags),
                       "r"(file), "r"(offset)
                     : "rcx", "r11", "memory");
    return result;
}
#else
static char *more(size_t *size) { return mmap(NULL, *size, PROT_READ | PROT_WRITE, FLAGS, -1, 0); }
#endif

static void *take(size_t size, size_t alignment) {
    size_t class = size / 16 + (size % 16 || !size), needed = class * 16 + alignment;
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) continue;
    void **block = class < CLASSES && alignment == 16 ? free_lists[class] : NULL;
    if (block) {
        free_lists[class] = *block;
    } else {
        if ((size_t)(end - next) < needed) {
            size_t length = (needed / PIECE + 1) * PIECE;
            next = more(&length), end = next + length;
        }
        block = (void **)(((uintptr_t)next + alignment) & -alignment);
        ((size_t *)block)[-1] = class;
        next = (char *)block + class * 16;
    }
    __atomic_clear(&lock, __ATOMIC_RELEASE);
    return block;
}

void *malloc(size_t size) { return take(size, 16); }

void free(void *block) {
    size_t class = block ? ((size_t *)block)[-1] : CLASSES;
    if (class >= CLASSES) return;
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) continue;
    *(void **)block = free_lists[class];
    free_lists[class] = block;
    __atomic_clear(&lock, __ATOMIC_RELEASE);
}

#ifndef AS_OPERATORS
void *calloc(size_t count, size_t size) { return memset(take(count * size, 16), 0, count * size); }

void *aligned_alloc(size_t alignment, size_t size) { return take(size, alignment < 16 ? 16 : alignment); }

void *realloc(void *old, size_t size) {
    size_t had = old ? ((size_t *)old)[-1] * 16 : 0;
    void *block = take(size, 16);
    if (old) memcpy(block, old, had < size ? had : size);
    free(old);
    return block;
}
#endif
