// What the cases share.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Stand-ins for what came with glibc 2.34.
#if __GLIBC_MINOR__ < 34
#define _Fork() syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
#define execveat(...) syscall(SYS_execveat, __VA_ARGS__)
#define closefrom(first) for (int fd = (first); fd < 1024; fd++) close(fd)
#define posix_spawn_file_actions_addclosefrom_np(actions, first) \
    for (int fd = (first); fd < 64; fd++) posix_spawn_file_actions_addclose(actions, fd)
#endif

// 1 under qemu-user, where a case does less, or expects what the emulator does differently.
#ifndef EMULATED
#define EMULATED 0
#endif

// A function that keeps its name and its frame.
#ifdef __cplusplus
#define SITE extern "C" __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#else
#define SITE __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

// Defines a site that allocates `size` bytes and returns them.
#define MALLOC_SITE(name, size) \
    SITE void *name(void) { return malloc(size); }

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))
#define REPEAT(count) for (long turn = 0; turn < (count); turn++)

// Runs statements in a forked child and checks that it succeeds.
#define IN_CHILD(...)          \
    do {                       \
        pid_t forked = fork(); \
        if (forked == 0) {     \
            __VA_ARGS__;       \
            _exit(0);          \
        }                      \
        reap(forked);          \
    } while (0)

__attribute__((noreturn)) static inline void failed(int line, const char *condition) {
    dprintf(2, "line %d: not true: %s (errno %d)\n", line, condition, errno);
    _exit(99);
}

static inline void reap(pid_t child) {
    int status = -1;
    CHECK(child > 0);
    while (waitpid(child, &status, __WALL) != child) CHECK(errno == EINTR);
    CHECK(status == 0);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void *join_thread(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void *in_thread(void *(*body)(void *)) {
    return join_thread(start_thread(body, NULL));
}

// A thread body that allocates and frees until the process ends.
static inline void *churn_for_ever(void *unused) {
    for (;;) {
        void *volatile block = malloc(2000);
        free(block);
    }
    return unused;
}

static inline void set_limit(int resource, rlim_t value) {
    struct rlimit limit = {value, value};
    CHECK(setrlimit((__typeof__(RLIMIT_AS))resource, &limit) == 0);
}

// Memory with an unreadable page on each side.
static inline char *guarded(size_t size) {
    char *area = (char *)mmap(NULL, size + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && mprotect(area + 4096, size, PROT_READ | PROT_WRITE) == 0);
    return area + 4096;
}

// A figure of /proc/self/status, such as "VmRSS:", in KiB.
static inline long status_kib(const char *key) {
    char text[8192] = {0};
    int file = open("/proc/self/status", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0 && strstr(text, key));
    return atol(strstr(text, key) + strlen(key));
}

// Calls a function of a library and returns what it returns.
static inline void *call_in(void *library, const char *name) {
    CHECK(library && dlsym(library, name));
    void *volatile result = ((void *(*)(void))dlsym(library, name))();
    return result;
}
