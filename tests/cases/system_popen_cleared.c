// system and popen, first as they come and then after clearenv, which must stay in effect.
// expect: site_image allocations=4 allocated_bytes=232 live_count=4 live_bytes=232
#include "case.h"

MALLOC_SITE(site_image, 58)

// Under the emulator the shell's vfork is a fork that can't be noticed, so it must make none.
#if EMULATED
#define AGAIN "exec ./case again"
#else
#define AGAIN "./case again"
#endif

static void use_the_shell(void) {
    char line[16];
    CHECK(system(NULL) && system(AGAIN " >/dev/null") == 5 << 8);
    FILE *pipe = popen(AGAIN, "r");
    CHECK(pipe && fgets(line, sizeof line, pipe) && !strcmp(line, "again\n"));
    CHECK(pclose(pipe) == 5 << 8);
}

int main(int argc, char **argv) {
    if (argc > 1) return site_image() && puts(argv[1]) ? 5 : 2;
    use_the_shell();
    clearenv();
    setenv("ONLY", "1", 1);
    use_the_shell();
    CHECK(getenv("ONLY") && !getenv("PATH"));
}
