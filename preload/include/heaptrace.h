/* heaptrace.h: tells heaptrace about memory that malloc does not see.
 *
 * There is nothing to link. While nobody records, a call costs one call of an empty function in the
 * C library. All calls may come from any thread and leave errno alone. With HEAPTRACE_DISABLE
 * defined, or without glibc, they compile to nothing. See docs/guides/custom-allocators.md.
 *
 * Names that end in an underscore are private.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef HEAPTRACE_H
#define HEAPTRACE_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GLIBC__) && defined(__LP64__) && !defined(HEAPTRACE_DISABLE)
#define HEAPTRACE_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))

/* glibc returns the key, and touches nothing as the length is 0. While heaptrace records, its own
 * function answers instead, with the address to call. That also works after `heaptrace attach`. */
extern uintptr_t heaptrace_find_(uintptr_t key, size_t length) __asm__("memfrob");

HEAPTRACE_INLINE_ void heaptrace_call_(uintptr_t call, uintptr_t first, uintptr_t second) {
    const uintptr_t key = 0x6865617074726331;
    const uintptr_t entry = heaptrace_find_(key, 0);
    if (__builtin_expect(entry != key, 0)) {
        ((uintptr_t(*)(uintptr_t, uintptr_t, uintptr_t))entry)(call, first, second);
        /* A tail call would take the caller off the stack. */
        __asm__ __volatile__("");
    }
}
#else
#define HEAPTRACE_INLINE_ static inline
#define heaptrace_call_(call, first, second) ((void)(first), (void)(second))
#endif

/* A pool has given out `size` bytes at `block`. A null block is ignored, here and below. */
HEAPTRACE_INLINE_ void heaptrace_alloc(const void *block, size_t size) {
    heaptrace_call_(1, (uintptr_t)block, size);
}

/* A pool takes `block` back. Call it before another thread can be given the address. */
HEAPTRACE_INLINE_ void heaptrace_free(const void *block) {
    heaptrace_call_(2, (uintptr_t)block, 0);
}

/* A pool takes back all its blocks that start within these bytes, as when an arena is reset. */
HEAPTRACE_INLINE_ void heaptrace_free_range(const void *start, size_t size) {
    heaptrace_call_(3, (uintptr_t)start, size);
}

/* A pool has moved a block. It keeps its identity, size, stack, age, type and weak references. */
HEAPTRACE_INLINE_ void heaptrace_move(const void *from, const void *to) {
    heaptrace_call_(4, (uintptr_t)from, (uintptr_t)to);
}

/* Names the type of a block, from a pool or from malloc. The first 255 bytes are copied. */
HEAPTRACE_INLINE_ void heaptrace_type(const void *block, const char *name) {
    heaptrace_call_(5, (uintptr_t)block, (uintptr_t)name);
}

/* The pointer that is stored at `field`, inside `block`, does not keep its target alive. */
HEAPTRACE_INLINE_ void heaptrace_weak(const void *block, const void *field) {
    heaptrace_call_(6, (uintptr_t)block, (uintptr_t)field);
}

/* Names this moment, for `--at` and `diff`, and waits while resident memory is measured. With a null
 * or empty name it is numbered. */
HEAPTRACE_INLINE_ void heaptrace_snapshot(const char *name) {
    heaptrace_call_(7, 0, (uintptr_t)name);
}

/* Leaves the whole process's new blocks out until it resumes. Frees still count. It does not nest. */
HEAPTRACE_INLINE_ void heaptrace_pause(void) {
    heaptrace_call_(8, 0, 0);
}

HEAPTRACE_INLINE_ void heaptrace_resume(void) {
    heaptrace_call_(9, 0, 0);
}

#endif
