// Call sites that know their own figures. Any of this folder's files can be linked with main.c.
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
void add_site(const char *name, void (*run)(void), long allocations, long bytes, long live_bytes);
// Hides a block from the optimiser, and aborts if there is none.
void *used(void *block);
#ifdef __cplusplus
}
#endif

// Sites run in the order in which they are written. A figure of -1 is not checked.
#define SITE(name, allocations, bytes, live_bytes, ...)                       \
    __attribute__((noipa)) static void site_##name(void) {                    \
        __VA_ARGS__;                                                          \
        __asm__ volatile("");                                                 \
    }                                                                         \
    __attribute__((constructor)) static void add_##name(void) {               \
        add_site("site_" #name, site_##name, allocations, bytes, live_bytes); \
    }

// Makes three blocks of that size, and gives two of them back as `p`.
#define PAIR(name, size, make, give_back)                            \
    SITE(name, 3, 3 * (size), size, for (int i = 0; i < 3; i++) {    \
        void *p = used(make);                                        \
        if (i) give_back;                                            \
    })

// Makes two blocks of 40 bytes, resizes each as `p`, and gives one back.
#define RESIZE(name, size, make, resize, give_back)                        \
    SITE(name, 4, 2 * (40 + (size)), size, for (int i = 0; i < 2; i++) {   \
        void *p = used(make);                                              \
        p = used(resize);                                                  \
        if (i) give_back;                                                  \
    })
