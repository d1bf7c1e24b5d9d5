// The kernel leaves the gaps between an executable's or the loader's segments free, and may put a
// library there. Each keeps its own code.
// plugin: -DPLUGIN inside.so
// flags: -pie -fPIE -Wl,-z,max-page-size=0x200000
// not-on: qemu-aarch64, which places mappings itself
// expect: site_inside allocations=2 allocated_bytes=142 live_count=2 live_bytes=142
// expect: site_around allocations=2 allocated_bytes=144 live_count=2 live_bytes=144
// stack: main visit site_inside
#include "case.h"

#ifdef PLUGIN
void *held_inside[2];

SITE void *site_inside(void) { return held_inside[held_inside[0] != NULL] = malloc(71); }
#else
extern char __executable_start[], _DYNAMIC[];
void *held_around[2];

MALLOC_SITE(site_around, 72)

SITE void visit(void *(*inside)(void), int turn) {
    held_around[turn] = site_around();
    inside();
}

// Takes all free addresses above `limit`, so that the next mapping lies below it.
static void fill_above(char *limit) {
    for (size_t size = 1ul << 46; size >= 4096;) {
        char *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (area != MAP_FAILED && area > limit) continue;
        if (area != MAP_FAILED) munmap(area, size);
        size /= 2;
    }
}

int main(void) {
    // The heap can't grow afterwards.
    void *volatile room = malloc(100000);
    free(room);
    fill_above(_DYNAMIC);
    char *inside = dlsym(dlopen("./inside.so", RTLD_NOW), "site_inside");
    CHECK(__executable_start < inside && inside < _DYNAMIC);
    REPEAT(2) visit((void *(*)(void))inside, turn);
}
#endif
