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
