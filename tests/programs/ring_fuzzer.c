// ring_fuzzer SEED CHILDREN, under `heaptrace run`. Stops the collector, and
// has each child make events of every kind and damage a few of the words that they changed.
#include "../cases/case.h"

MALLOC_SITE(site_parent, 10)

static uint64_t state;

static uint64_t below(uint64_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

SITE void *descend(void *old, int depth) {
    return depth ? descend(old, depth - 1) : realloc(old, below(9) ? below(500) : SIZE_MAX / 2);
}

static void *make_events(void *unused) {
    REPEAT(6) free(descend(descend(NULL, below(6)), below(6)));
    return unused;
}

static uint64_t damaged(uint64_t word, uint64_t other) {
    switch (below(8)) {
    case 0: return 0;
    case 1: return UINT64_MAX;
    case 2: return other;
    case 3: return word + below(33) - 16;
    case 4: return word << 8 >> 8 | below(16) << 56;
    case 5: return word | UINT64_MAX << below(64) >> below(64);
    default: return word ^ (uint64_t)1 << below(64);
    }
}

static void damage_shared_memory(void) {
    static uint64_t *used[1 << 16];
    size_t count = 0;
    char line[512], access[5];
    uint64_t *start, *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%p-%p %4s", &start, &end, access) != 3 || strcmp(access, "rw-s")) continue;
        for (uint64_t *word = start; word < end && word < start + 1024; word++)
            if (*word || !below(200)) used[count++] = word;
    }
    CHECK(count > 0);
    for (int left = 1 + below(4); left; left--) {
        uint64_t *word = used[below(count)];
        *word = damaged(*word, *used[below(count)]);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    unsigned collector;
    CHECK(sscanf(getenv("HEAPTRACE_SESSION"), "%*[^:]:%*[^:]:%*[^:]:%*[^:]:%x", &collector) == 1);
    for (long child = 0; child < atol(argv[2]); child++) {
        if (child % 50 == 0) CHECK(kill(collector, SIGCONT) == 0 && usleep(20000) == 0);
        CHECK(kill(collector, SIGSTOP) == 0 && site_parent());
        state = atol(argv[1]) * 1000003 + child;
        IN_CHILD(make_events(NULL); in_thread(make_events); damage_shared_memory());
    }
    return kill(collector, SIGCONT);
}
