// Replaces LD_PRELOAD with a library of its own, again and again. That library must load, and
// the variable must not grow.
// plugin: -DPLUGIN own.so
// expect: site_plugin allocations=20 allocated_bytes=980 live_count=20 live_bytes=980
#include "case.h"

#ifdef PLUGIN
MALLOC_SITE(site_plugin, 49)
#else
int main(int argc, char **argv) {
    int image = argc > 1 ? atoi(argv[1]) : 0;
    if (image == 0) setenv("LD_PRELOAD", "./own.so", 1);
    if (image > 0) CHECK(call_in(dlopen(NULL, RTLD_NOW), "site_plugin"));
    char next[16], length[24];
    sprintf(next, "%d", image + 1);
    sprintf(length, "%zu", strlen(getenv("LD_PRELOAD")));
    if (image > 1) CHECK(!strcmp(length, argv[2]));
    return image == 20 ? 0 : execl(argv[0], argv[0], next, length, (char *)NULL);
}
#endif
