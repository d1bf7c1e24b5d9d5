// Forks and execs with descriptors 0 to 2 closed; they stay closed.
// expect: site_mute allocations=3 allocated_bytes=42 live_count=3 live_bytes=42
#include "case.h"

MALLOC_SITE(site_mute, 14)

static void check_closed(void) {
    site_mute();
    for (int fd = 0; fd < 10; fd++) CHECK(fcntl(fd, F_GETFD) == -1);
}

int main(int argc, char **argv) {
    if (argc == 1) closefrom(0);
    check_closed();
    if (argc > 1) return 0;
    IN_CHILD(check_closed());
    return execl(argv[0], argv[0], "again", (char *)NULL);
}
