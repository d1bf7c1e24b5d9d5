// Takes 64 KiB from an allocator of its own for each line of input, 200 times over, and says "ok".
// With -DPREFIXED the allocator has jemalloc's names. With -DPLUGIN it is a library.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifdef PREFIXED
#define take je_mallocx
#endif

void *take_more(void);

#ifndef HOST
__attribute__((noipa)) void *take(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void *take_more(void) { return memset(take(65536), 1, 65536); }
#endif

#ifndef PLUGIN
int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    char line[16];
    while (puts("ok"), fgets(line, sizeof line, stdin)) {
        for (int i = 0; i < 200; i++) take_more();
    }
}
#endif
