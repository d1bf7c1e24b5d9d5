// A thread other than the main one execs while the rest allocate.
// expect: site_old allocations=1000 allocated_bytes=43000 live_count=1000 live_bytes=43000
// expect: site_new allocations=1000 allocated_bytes=44000 live_count=0 live_bytes=0
#include "case.h"

MALLOC_SITE(site_old, 43)
MALLOC_SITE(site_new, 44)

static void *replace(void *program) {
    REPEAT(1000) site_old();
    _exit(execl(program, program, "again", (char *)NULL));
}

int main(int argc, char **argv) {
    if (argc > 1) {
        REPEAT(1000) free(site_new());
        return 0;
    }
    start_thread(churn_for_ever, NULL);
    start_thread(replace, argv[0]);
    churn_for_ever(NULL);
}
