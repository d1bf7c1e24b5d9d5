// Puts one file behind every low descriptor. Nothing may write to it, move it or close it.
// expect: site_busy allocations=150000 allocated_bytes=3000000 live_count=0 live_bytes=0
#include "case.h"

MALLOC_SITE(site_busy, 20)

enum { END = 900 };

static void *allocate_and_check(void *unused) {
    REPEAT(50000) free(site_busy());
    for (int fd = 3; fd < END; fd++) {
        struct stat file;
        CHECK(fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 4);
        CHECK(fcntl(fd, F_GETFD) == 0 && lseek(fd, 0, SEEK_CUR) == 4);
    }
    CHECK(fcntl(END, F_GETFD) == -1);
    return unused;
}

int main(void) {
    int file = open("own", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(write(file, "mine", 4) == 4);
    for (int fd = 3; fd < END; fd++) CHECK(dup2(file, fd) == fd);
    allocate_and_check(NULL);
    in_thread(allocate_and_check);
    IN_CHILD(allocate_and_check(NULL));
}
