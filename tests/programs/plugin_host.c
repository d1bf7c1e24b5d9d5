// Obeys lines of two words, and answers each with "ok":
//   load FILE, unload -, call FUNCTION, delete FILE
//   unpack FILE    loads a temporary copy, which it deletes at once
//   memory FILE    loads a copy that never has a name
//   rename FILE    puts it in the place of plugin.so
//   overwrite FILE writes it into plugin.so
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void copy(const char *from, int to) {
    int source = open(from, O_RDONLY);
    if (sendfile(to, source, NULL, 1 << 24) <= 0) exit(2);
    close(source);
}

int main(void) {
    char order[16], word[256], path[64];
    void *plugin = NULL;
    while (puts("ok"), fflush(stdout), scanf("%15s %255s", order, word) == 2) {
        int file = -1;
        if (!strcmp(order, "load")) plugin = dlopen(word, RTLD_NOW);
        if (!strcmp(order, "unload")) dlclose(plugin);
        if (!strcmp(order, "call")) ((void (*)(void))dlsym(plugin, word))();
        if (!strcmp(order, "delete")) unlink(word);
        if (!strcmp(order, "rename")) rename(word, "plugin.so");
        if (!strcmp(order, "overwrite")) copy(word, file = open("plugin.so", O_WRONLY | O_TRUNC));
        if (!strcmp(order, "unpack")) {
            copy(word, file = mkstemp(strcpy(path, "./unpacked-XXXXXX")));
            plugin = dlopen(path, RTLD_NOW);
            unlink(path);
        }
        if (!strcmp(order, "memory")) {
            copy(word, file = memfd_create("plugin", 0));
            sprintf(path, "/proc/self/fd/%d", file);
            plugin = dlopen(path, RTLD_NOW);
        }
        if (file >= 0) close(file);
    }
}
