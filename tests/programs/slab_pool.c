// Every object is a slot in a chunk of a pool. g_table holds the 3,000 texts, through its array and
// its objects. The other globals point to other slots of the same chunks, and are nearer to them.
#include <stdlib.h>

struct object {
    void *value;
    char rest[40];
};
struct object *g_unused, *g_constants[12], **g_recent, *g_table;

static struct object *take(void) {
    if (!g_unused) {
        struct object *chunk = calloc(100, sizeof *chunk);
        for (int i = 0; i < 99; i++) chunk[i].value = &chunk[i + 1];
        g_unused = chunk;
    }
    struct object *taken = g_unused;
    g_unused = taken->value;
    taken->value = 0;
    return taken;
}

int main(void) {
    for (int i = 0; i < 12; i++) g_constants[i] = take();
    g_recent = calloc(10, sizeof *g_recent);
    for (int i = 0; i < 10; i++) g_recent[i] = take();
    g_table = take();
    struct object **members = g_table->value = calloc(3000, sizeof *members);
    for (int i = 0; i < 3000; i++) {
        members[i] = take();
        members[i]->value = calloc(1, 1000);
    }
    return 0;
}
