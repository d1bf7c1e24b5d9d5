// Runs scripts from a cleared environment: one with an interpreter line, and one without, which
// execvp hands to the shell.
// expect: site_image allocations=2 allocated_bytes=102 live_count=2 live_bytes=102
#include "case.h"

MALLOC_SITE(site_image, 51)

static void create(const char *path, const char *text) {
    int file = open(path, O_WRONLY | O_CREAT, 0755);
    CHECK(write(file, text, strlen(text)) > 0 && close(file) == 0);
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() ? 0 : 2;
    create("with-line", "#!./case again\n");
    create("without", "./case again\n");
    clearenv();
    IN_CHILD(_exit(execv("./with-line", argv)));
    IN_CHILD(_exit(execvp("./without", argv)));
}
