// Does what each line of its input says, and answers with a line. Built with -DPLUGIN -shared, it
// is the library that `load` opens.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Makes one block of 100 bytes.
#define SITE(name) \
    __attribute__((noipa)) void *name(void) { \
        void *volatile block = malloc(100); \
        return block; \
    }

#ifdef PLUGIN
SITE(in_plugin)
SITE(in_constructor)
__attribute__((constructor)) static void start(void) { in_constructor(); }
#else
SITE(kept)
SITE(freed)
SITE(in_child)
SITE(in_program)

void (*volatile release)(void *) = free;
static void *old[100];

static int forbid_sockets(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter);
}

static void *serve(void *self);

// Returns whether it failed.
static int obey(const char *order, const char *word, char *self) {
    int status = 0;
    if (!strcmp(order, "keep")) {
        for (int i = atoi(word); i > 0; i--) kept();
    } else if (!strcmp(order, "churn")) {
        for (int i = atoi(word); i > 0; i--) release(freed());
    } else if (!strcmp(order, "drop")) {
        for (int i = 0; i < 100; i++) free(old[i]), old[i] = NULL;
    } else if (!strcmp(order, "load") || !strcmp(order, "deep")) {
        void *plugin = dlopen(word, order[0] == 'd' ? RTLD_NOW | RTLD_DEEPBIND : RTLD_LAZY);
        return !plugin || !((void *(*)(void))dlsym(plugin, "in_plugin"))() || dlclose(plugin);
    } else if (!strcmp(order, "fork")) {
        if (fork() == 0) _exit(!in_child());
        wait(&status);
    } else if (!strcmp(order, "exec")) {
        if (vfork() == 0) _exit(execl(self, self, "once", NULL));
        wait(&status);
    } else if (!strcmp(order, "system")) {
        char command[512];
        snprintf(command, sizeof command, "%s once", self);
        status = system(command);
    } else if (!strcmp(order, "delegate")) {
        // From here on a child obeys.
        if (fork() != 0) exit(wait(&status) < 0 || status);
    } else if (!strcmp(order, "retire")) {
        // From here on another thread does.
        pthread_t thread;
        pthread_create(&thread, NULL, serve, self);
        pthread_exit(NULL);
    } else if (!strcmp(order, "pristine")) {
        Dl_info place;
        return !dladdr((void *)release, &place) || strstr(place.dli_fname, "heaptrace") ||
               dlsym(RTLD_DEFAULT, "free") != (void *)release || getenv("HEAPTRACE_SESSION");
    } else if (!strcmp(order, "user")) {
        return setgid(atoi(word)) || setuid(atoi(word));
    } else if (!strcmp(order, "chroot")) {
        return chroot(word) || chdir("/");
    } else if (!strcmp(order, "sandbox")) {
        return forbid_sockets();
    } else {
        return 1;
    }
    return status;
}

static void *serve(void *self) {
    char line[512], order[16], word[480] = "";
    for (int failed = 0; puts(failed ? "failed" : "ok"), fflush(stdout), 1;) {
        if (!fgets(line, sizeof line, stdin)) exit(ferror(stdin));
        failed = sscanf(line, "%15s %479s", order, word) < 1 || obey(order, word, self);
    }
}

int main(int count, char **arguments) {
    if (count > 1) return !in_program();
    for (int i = 0; i < 100; i++) old[i] = malloc(10000);
    serve(arguments[0]);
}
#endif
