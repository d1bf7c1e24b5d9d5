// Execs through syscall(), with no environment, while blocks are live.
// expect: site_old allocations=1 allocated_bytes=48 live_count=1 live_bytes=48
// expect: site_new allocations=1 allocated_bytes=48 live_count=0 live_bytes=0
#include "case.h"
#include <sys/personality.h>

MALLOC_SITE(site_old, 48)
MALLOC_SITE(site_new, 48)

int main(int argc, char **argv) {
    if (argc == 3) return free(site_new()), 0;
    if (argc == 2) site_old();
    // Both later images get the same addresses, where the system allows that.
    personality(ADDR_NO_RANDOMIZE);
    char *words[] = {argv[0], "second", argc == 2 ? "third" : NULL, NULL};
    return syscall(SYS_execve, argv[0], words, NULL);
}
