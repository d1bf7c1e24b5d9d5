// Maps and unmaps memory in every way. With an argument, it first waits for a line.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIT (1 << 16)
#define SITE(name) \
    __attribute__((noipa)) char *name(char *at, size_t units) { \
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0); \
        char *start = mmap(at, units * UNIT, PROT_READ | PROT_WRITE, flags, -1, 0); \
        if (start == MAP_FAILED) abort(); \
        return start; \
    }

SITE(site_holed)
SITE(site_gone)
SITE(site_under)
SITE(site_over)
SITE(site_small)
SITE(site_source)
SITE(site_target)
SITE(site_child)

__attribute__((noipa)) void site_grown(char *old) {
    if (mremap(old, UNIT, 9 * UNIT, MREMAP_MAYMOVE) == MAP_FAILED) abort();
}

__attribute__((noipa)) void site_break(void) {
    if (sbrk(3 * UNIT) == (void *)-1 || sbrk(-UNIT) == (void *)-1) abort();
}

__attribute__((noipa)) void site_brk(void) {
    char *start = sbrk(0);
    if (brk(start + 5 * UNIT) || brk(start + UNIT) || brk(NULL)) abort();
    if (brk((void *)(1ul << 62)) != -1 || errno != ENOMEM) abort();
}

// Moves the middle of one mapping onto the start of another.
__attribute__((noipa)) void site_shifted(char *from, char *to) {
    if (mremap(from + UNIT, UNIT, 2 * UNIT, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to) abort();
}

// Both make a second mapping and keep the first.
__attribute__((noipa)) void site_copied(char *shared, char *private) {
    int flags = MREMAP_MAYMOVE | MREMAP_DONTUNMAP;
    if (mremap(shared, 0, 2 * UNIT, MREMAP_MAYMOVE) == MAP_FAILED) abort();
    if (mremap(private, UNIT, UNIT, flags, NULL) == MAP_FAILED) abort();
}

__attribute__((noipa)) void site_kept(char *kept[2]) {
    kept[0] = mmap(0, 3 * UNIT, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    kept[1] = mmap(0, UNIT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// What the child unmaps is still the parent's.
static void fork_and_unmap(char *inherited) {
    int status;
    if (fork() == 0) {
        munmap(inherited, 8 * UNIT);
        munmap(site_child(0, 3), UNIT);
        _exit(0);
    }
    if (wait(&status) < 0 || status) abort();
}

__attribute__((noipa)) void site_malloc(void) {
    void *volatile block = malloc(64 << 20);
    if (!block) abort();
}

int main(int argc, char **argv) {
    if (argc > 1) {
        puts(argv[1]);
        fflush(stdout);
        getchar();
    }
    char *holed = site_holed(0, 10), *gone = site_gone(0, 2), *under = site_under(0, 8);
    // In another bucket, the pieces are older deaths.
    usleep(30000);
    munmap(holed + 4 * UNIT, 2 * UNIT);
    munmap(holed, UNIT);
    if (munmap(holed + 2 * UNIT + 1, UNIT) != -1 || errno != EINVAL) return 1;
    if (mremap(holed + UNIT, UNIT, 2 * UNIT, 0) != MAP_FAILED || errno != ENOMEM) return 2;
    munmap(holed + UNIT, UNIT);
    munmap(gone + UNIT, UNIT);
    munmap(gone, UNIT);
    site_over(under + UNIT, 3);
    int file = open("/proc/self/exe", O_RDONLY);
    if (mmap(under + 7 * UNIT, UNIT, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED) return 3;
    site_grown(site_small(0, 1));
    site_shifted(site_source(0, 4), site_target(0, 7));
    if (mmap(0, 1ul << 62, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) return 4;
    if (mmap(under, UNIT, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0) != MAP_FAILED) return 5;
    char *kept[2];
    site_kept(kept);
    site_copied(kept[0], kept[1]);
    fork_and_unmap(under);
    site_break();
    site_brk();
    site_malloc();
    return 0;
}
