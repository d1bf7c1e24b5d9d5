// 32,768 stacks that reach one site, each with one block, and one large block. The argument is the
// number of further frames above them all.
#include <stdlib.h>

#define KEEP __attribute__((noipa, optimize("no-optimize-sibling-calls")))

void *volatile g_block;

KEEP void leaf(void) { g_block = malloc(100); }
KEEP void large(void) { g_block = malloc(5 << 20); }

KEEP void branch(int levels) {
    if (levels == 0) return leaf();
    branch(levels - 1);
    branch(levels - 1);
}

KEEP void descend(int depth) {
    if (depth > 0) return descend(depth - 1);
    branch(15);
    large();
}

int main(int, char **argv) { descend(atoi(argv[1])); }
