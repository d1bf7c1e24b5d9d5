// Reports a pool's blocks through heaptrace.h. With an argument, it waits for a line before and after.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../../preload/include/heaptrace.h"

#define SITE __attribute__((noipa))

struct owner {
    void *strong, *weak;
};
struct owner *volatile owner;

SITE char *site_host(void) { return (char *)malloc(1 << 16); }
SITE void site_kept(char *at) { heaptrace_alloc(at, 100); }
SITE void site_freed(char *at) { heaptrace_alloc(at, 24); }
SITE void site_moved(char *at) { heaptrace_alloc(at, 48); }
SITE void site_reset(char *at) { heaptrace_alloc(at, 8); }
SITE void site_late(char *at) { heaptrace_alloc(at, 7); }
SITE void *site_paused(char *at) {
    heaptrace_alloc(at, 5);
    return malloc(5);
}

SITE void link_blocks(void) {
    char *page = (char *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    heaptrace_alloc(page + 64, 333);
    heaptrace_type(page + 64, "PooledThing");
    heaptrace_move(page + 64, page + 1024);
    owner->strong = page + 1024;
    owner->weak = malloc(444);
    heaptrace_type(owner->weak, "WeakTarget");
    heaptrace_weak(owner, &owner->weak);
    *(void **)owner->strong = owner->weak;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        heaptrace_snapshot("unheard");
        puts(argv[1]);
        fflush(stdout);
        getchar();
    }
    errno = EDOM;
    owner = (struct owner *)malloc(sizeof *owner);
    // Neither kind of block closes the other at the same address.
    char *host = site_host(), *other = site_host();
    site_freed(host);
    heaptrace_free(host);
    site_kept(other);
    free(other);

    site_moved(host + 128);
    for (int i = 0; i < 10; i++) site_reset(host + 1024 + 8 * i);
    site_kept(host + 2048);
    heaptrace_snapshot("middle");
    site_late(host + 4096);
    heaptrace_move(host + 128, host + 256);
    heaptrace_free(host + 128);
    heaptrace_free_range(host + 1024, 72);

    heaptrace_pause();
    void *unseen = site_paused(host + 5000);
    heaptrace_free(host + 2048);
    heaptrace_resume();
    free(unseen);

    heaptrace_alloc(NULL, 1);
    heaptrace_type(NULL, NULL);
    link_blocks();
    return errno != EDOM;
}
