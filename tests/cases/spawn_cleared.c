// posix_spawn and posix_spawnp with no environment and all descriptors closed, from four threads.
// expect: site_image allocations=80 allocated_bytes=4560 live_count=80 live_bytes=4560
#include "case.h"
#include <spawn.h>

MALLOC_SITE(site_image, 57)

static void *spawn(void *unused) {
    char *words[] = {"case", "again", NULL}, *empty[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    REPEAT(10) {
        pid_t first, second;
        CHECK(posix_spawn(&first, "./case", &actions, NULL, words, empty) == 0);
        CHECK(posix_spawnp(&second, "case", &actions, NULL, words, empty) == 0);
        reap(first);
        reap(second);
    }
    return unused;
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() && !getenv("PATH") && argv[1] ? 0 : 2;
    setenv("PATH", "/nowhere:.", 1);
    pthread_t threads[4];
    REPEAT(4) threads[turn] = start_thread(spawn, NULL);
    REPEAT(4) join_thread(threads[turn]);
}
