// Sites for sampling: each has a fixed pattern of sizes, and keeps some of its blocks.
#include <stdlib.h>

#define SITE(name, size, keeps)                               \
    __attribute__((noipa)) static void name(unsigned i) {     \
        void *volatile block = malloc(size);                  \
        if (!(keeps)) free(block);                            \
    }

// These two take turns, and together take exactly the 4096 bytes between samples.
SITE(in_step_large, 4032, i % 2)
SITE(in_step_small, 64, 1)
SITE(tiny, 8, i % 3 == 0)
SITE(varied, 1 + i * 7919 % 3000, i % 5 == 0)
SITE(around_the_distance, 3000 + i * 7919 % 2200, i % 2)
SITE(keeps_small_frees_huge, i % 10 ? 100 : 100000, i % 10)
SITE(keeps_huge_frees_small, i % 100 ? 100 : 100000, i % 100 == 0)
SITE(rare, 500, 1)
SITE(huge, 50000, 1)

int main(void) {
    for (unsigned i = 0; i < 2000; i++) {
        in_step_large(i);
        in_step_small(i);
    }
    for (unsigned i = 0; i < 2000; i++) {
        tiny(i), tiny(i), tiny(i);
        varied(i);
        if (i < 300) around_the_distance(i);
        keeps_small_frees_huge(i);
        keeps_huge_frees_small(i);
        if (i % 40 == 0) rare(i);
        if (i % 500 == 0) huge(i);
    }
    return 0;
}
