// Every exec function, each from a cleared environment. Arguments and variables arrive whole.
// expect: site_image allocations=10 allocated_bytes=470 live_count=10 live_bytes=470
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
    TRY(fexecve(open("case", O_RDONLY | O_CLOEXEC), words, variables));
    TRY(execveat(open(".", O_PATH), "case", words, variables, 0));
}
