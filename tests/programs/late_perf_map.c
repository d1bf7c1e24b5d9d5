// Makes 7 blocks from a copy of its own code, and names that copy in a perf map only as it ends.
// With an argument it dates the map back, as if an earlier process with this pid had left it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utime.h>

typedef void Maker(void *(*allocate)(size_t), void *volatile *result);

enum { CODE_SIZE = 128 };

void *volatile g_last;

__attribute__((noipa)) void make(void *(*allocate)(size_t), void *volatile *result) {
    *result = allocate(10);
}

int main(int count, char **arguments) {
    (void)arguments;
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *code = mmap(NULL, CODE_SIZE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)make, CODE_SIZE);
    __builtin___clear_cache(code, code + CODE_SIZE);
    for (int i = 0; i < 7; i++) ((Maker *)code)(malloc, &g_last);
    puts("made");
    fflush(stdout);
    getchar();

    FILE *map = fopen("draft.map", "w");
    if (!map) return 1;
    fprintf(map, "%lx %x long Shop.restock(int)\n", (unsigned long)code, CODE_SIZE);
    fclose(map);
    if (count > 1) utime("draft.map", &(struct utimbuf){1000, 1000});
    char command[64];
    snprintf(command, sizeof command, "mv draft.map /tmp/perf-%d.map", getpid());
    return system(command);
}
