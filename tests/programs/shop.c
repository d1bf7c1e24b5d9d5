// Four sites behind one helper, with known figures. The argument is the number of orders: 200.
// In all: 3,202 allocations. The peak, 1,304,000 bytes, is the catalogue, the orders and the tally.
#include <stdlib.h>
#include <unistd.h>

#define SITE __attribute__((noipa)) static void

static void *volatile last;

__attribute__((noipa)) static void *obtain(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

// Steady: 1 block of 1,000,000 bytes.
SITE load_catalogue(void) { last = obtain(1000000); }

// Growing: 200 blocks of 1,000 bytes, never freed.
SITE keep_order(void) { last = obtain(1000); }

// Transient: 3,000 blocks of 48 bytes, freed at once.
SITE parse_line(void) { free(last = obtain(48)); last = NULL; }

// Transient: 1 block of 104,000 bytes, at the very end.
SITE tally(void) { free(last = obtain(104000)); last = NULL; }

int main(int argc, char **argv) {
    int orders = argc > 1 ? atoi(argv[1]) : 200;
    load_catalogue();
    for (int i = 0; i < 3000; i++) parse_line();
    for (int i = 0; i < orders; i++) {
        keep_order();
        usleep(2000);
    }
    tally();
    return 0;
}
