// pidfd_spawn and pidfd_spawnp with no environment. Before glibc 2.39 the program does not find
// them, and falls back.
// expect: site_image allocations=3 allocated_bytes=171 live_count=3 live_bytes=171
#include "case.h"
#include <gnu/libc-version.h>
#include <spawn.h>

MALLOC_SITE(site_image, 57)

typedef int Spawn(int *, const char *, const void *, const void *, char **, char **);

static void spawn(const char *function, int *pidfd, const char *program) {
    char *words[] = {"case", "again", NULL}, *empty[] = {NULL};
    Spawn *found = (Spawn *)dlsym(RTLD_DEFAULT, function);
    int status = -1, error = found ? found(pidfd, program, 0, 0, words, empty) : ENOSYS;
    CHECK(error == (atoi(gnu_get_libc_version() + 2) >= 39 ? 0 : ENOSYS));
    CHECK(!error || posix_spawnp(NULL, program, NULL, NULL, words, empty) == 0);
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(error || !pidfd || close(*pidfd) == 0);
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() && !getenv("PATH") && argv[1] ? 0 : 2;
    setenv("PATH", "/nowhere:.", 1);
    int pidfd = -1;
    spawn("pidfd_spawn", &pidfd, "./case");
    spawn("pidfd_spawnp", &pidfd, "case");
    spawn("pidfd_spawn", NULL, "./case");
}
