// Allocates and frees through the functions that an allocator may define beside malloc and free.
// With an argument, it first waits for a line. With -DALLOCATOR it is an allocator that has them all.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

#ifdef ALLOCATOR
static _Alignas(64) char arena[16 << 20];
static size_t used;

static void *take(size_t size) {
    return arena + __atomic_fetch_add(&used, (size + 64) & ~63ul, __ATOMIC_RELAXED);
}

static void *copy(const void *old, size_t size) { return memcpy(take(size + 1), old, size); }
static void *resize(void *old, size_t size) { return old ? memmove(take(size), old, size) : take(size); }

void *malloc(size_t size) { return take(size); }
void *calloc(size_t count, size_t size) { return take(count * size); }
void *realloc(void *old, size_t size) { return resize(old, size); }
void *memalign(size_t, size_t size) { return take(size); }
void *aligned_alloc(size_t, size_t size) { return take(size); }
void free(void *) {}
void free_sized(void *, size_t) {}
void free_aligned_sized(void *, size_t, size_t) {}
char *strdup(const char *text) { return copy(text, strlen(text)); }
char *strndup(const char *text, size_t most) { return copy(text, strnlen(text, most)); }
wchar_t *wcsdup(const wchar_t *text) { return copy(text, (wcslen(text) + 1) * sizeof *text); }
char *realpath(const char *path, char *out) { return out ? strcpy(out, path) : copy(path, strlen(path)); }
void *__libc_malloc(size_t size) { return take(size); }
void *__libc_calloc(size_t count, size_t size) { return take(count * size); }
void *__libc_realloc(void *old, size_t size) { return resize(old, size); }
void *__libc_memalign(size_t, size_t size) { return take(size); }
void __libc_free(void *) {}
#else
#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls")))

__attribute__((weak)) void free_sized(void *, size_t);
__attribute__((weak)) void free_aligned_sized(void *, size_t, size_t);

SITE void *site_strdup(void) { return strdup("123456"); }
SITE void *site_strndup(void) { return strndup("123456", 4); }
SITE void *site_wcsdup(void) { return wcsdup(L"12"); }
SITE void *site_realpath(void) { return realpath("/", NULL); }
SITE void *site_sized(void) { return malloc(1000); }
SITE void *site_aligned(void) { return aligned_alloc(64, 640); }

#ifdef SECOND_NAMES
// Leaves 30 + 40 + 64 bytes.
SITE void site_second_names(void) {
    __libc_free(malloc(10));
    if (!__libc_realloc(__libc_malloc(20), 30) || !__libc_calloc(4, 10) || !__libc_memalign(64, 64)) abort();
}
#endif

int main(int argc, char **argv) {
    if (argc > 1) {
        puts(argv[1]);
        fflush(stdout);
        getchar();
    }
    // No address is used again before the end, which would hide a free that was missed.
    void *sized[100], *aligned[100];
    for (int turn = 0; turn < 100; turn++) {
        if (strcmp(site_strdup(), "123456") || strcmp(site_strndup(), "1234")) return 1;
        if (wcscmp(site_wcsdup(), L"12") || strcmp(site_realpath(), "/")) return 2;
        sized[turn] = site_sized(), aligned[turn] = site_aligned();
    }
#ifdef SECOND_NAMES
    site_second_names();
#endif
    for (int turn = 0; turn < 100; turn++) {
        free_sized ? free_sized(sized[turn], 1000) : free(sized[turn]);
        free_aligned_sized ? free_aligned_sized(aligned[turn], 64, 640) : free(aligned[turn]);
    }
}
#endif
