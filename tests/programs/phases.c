// Allocates in three phases. Between two it answers "ok" and waits for a line, with a quiet stretch
// on either side.
//
//   function  phase   blocks         freed
//   early     first   100 x 1000     never
//   middle    second  200 x 5000     half of them in the third phase
//   churn     second  5000 x 64      at once
//   spike     second  1 x 4 MiB      at once
//   late      third   30 x 2000      never
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, noipa)) static void

static void *volatile kept[200];
static void *volatile block;

FUNCTION early(void) {
    for (int i = 0; i < 100; i++) block = malloc(1000);
}

FUNCTION middle(void) {
    for (int i = 0; i < 200; i++) kept[i] = malloc(5000);
}

FUNCTION churn(void) {
    for (int i = 0; i < 5000; i++) free(block = malloc(64));
}

FUNCTION spike(void) {
    free(block = malloc(4 << 20));
    block = NULL;
}

FUNCTION second_phase(void) {
    middle();
    churn();
    spike();
    block = NULL;
}

FUNCTION late(void) {
    for (int i = 0; i < 100; i++) free(kept[i]);
    for (int i = 0; i < 30; i++) block = malloc(2000);
}

static void rest(void) {
    char line[16];
    usleep(250000);
    if (write(1, "ok\n", 3) != 3 || read(0, line, sizeof line) < 0) exit(1);
    usleep(250000);
}

int main(void) {
    early();
    rest();
    second_phase();
    rest();
    late();
    usleep(100000);
    return 0;
}
