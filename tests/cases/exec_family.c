// Every exec function that takes a path, each from a cleared environment. Arguments and variables
// arrive whole.
// expect: site_image allocations=8 allocated_bytes=376 live_count=8 live_bytes=376
#include "case.h"

#define WORDS "case", "1", "2", "3", "4", "5", "6", "", "last"
#define TRY(call) IN_CHILD(clearenv(); putenv(path); _exit(call))

MALLOC_SITE(site_image, 47)

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(site_image() && argc == 9 && !strcmp(argv[8], "last") && !getenv("FORGOTTEN"));
        CHECK(!getenv("PATH") || !strcmp(getenv("PATH"), "/nowhere:."));
        return 0;
    }
    setenv("FORGOTTEN", "1", 1);
    char path[] = "PATH=/nowhere:.", *words[] = {WORDS, NULL}, *variables[] = {path, NULL};
    char **volatile none = NULL;
    TRY(execv("./case", words));
    TRY(execve("./case", words, variables));
    TRY(execve("./case", words, none));
    TRY(execvp("case", words));
    TRY(execvpe("case", words, variables));
    TRY(execl("./case", WORDS, (char *)NULL));
    TRY(execlp("case", WORDS, (char *)NULL));
    TRY(execle("./case", WORDS, (char *)NULL, variables));
}
