// The program wraps calloc alone, and a library wraps free alone. Each reaches the C library's
// function by its second name, which must not lead back to the wrapper.
// plugin: -DWRAPPER wrapper.so
// flags: -fno-builtin
// expect: site_block allocations=1 allocated_bytes=61 live_count=0 live_bytes=0
#include "case.h"

void *__libc_calloc(size_t, size_t);
void __libc_free(void *);

#ifdef WRAPPER
int frees;

void free(void *block) {
    frees++;
    __libc_free(block);
}
#else
MALLOC_SITE(site_block, 61)

void *calloc(size_t count, size_t size) { return __libc_calloc(count, size); }

int main(int argc, char **argv) {
    if (argc == 1) {
        char preload[8192];
        const char *others = getenv("LD_PRELOAD");
        snprintf(preload, sizeof preload, "%s:./wrapper.so", others ? others : "");
        setenv("LD_PRELOAD", preload, 1);
        return execl(argv[0], argv[0], "again", NULL);
    }
    volatile int *frees = dlsym(RTLD_DEFAULT, "frees");
    CHECK(frees && calloc(3, 4));
    int before = *frees;
    free(site_block());
    CHECK(*frees == before + 1);
}
#endif
