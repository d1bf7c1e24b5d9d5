// A thread with a small stack execs with 20,000 variables of its own and none of ours.
// flags: -Wl,-z,now
// expect: site_image allocations=1 allocated_bytes=50 live_count=1 live_bytes=50
#include "case.h"
#include <limits.h>

MALLOC_SITE(site_image, 50)

enum { COUNT = 20000 };
static char text[COUNT][16], *variables[COUNT + 1];

static void *replace(void *program) {
    _exit(execle(program, program, "again", (char *)NULL, variables));
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() && getenv("V0") && getenv("V19999") ? 0 : 2;
    REPEAT(COUNT) sprintf(variables[turn] = text[turn], "V%d=1", (int)turn);
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    size_t size = PTHREAD_STACK_MIN + 16384;
    CHECK(pthread_attr_setstack(&small, guarded(size), size) == 0);
    CHECK(pthread_create(&thread, &small, replace, argv[0]) == 0);
    join_thread(thread);
}
