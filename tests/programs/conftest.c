// Allocates at the site that its argument names. Its snapshot waits for the collector, so that its
// file is not deleted before it has been seen.
#include "../../preload/include/heaptrace.h"
#include "../cases/case.h"

struct entry {
    struct entry *next;
    char text[40];
};

struct entry *entries;

MALLOC_SITE(site_first, 48)
MALLOC_SITE(site_second, 48)

int main(int argc, char **argv) {
    CHECK(argc == 2);
    entries = strcmp(argv[1], "first") ? site_second() : site_first();
    entries->next = NULL;
    heaptrace_snapshot(NULL);
}

// Many functions, so that a collector which kept each copy's symbol table would show it.
__asm__(".pushsection .text\n"
        ".macro filler\n"
        ".type filler_\\@, %function\n"
        "filler_\\@: nop\n"
        ".size filler_\\@, . - filler_\\@\n"
        ".endm\n"
        ".rept 10000\n"
        "filler\n"
        ".endr\n"
        ".popsection");
