// Lets a thread forbid itself system calls on pain of death, says "ok", and answers each line of
// input in the same way after allocating.
//
//   sandboxed only NUMBER...    allows these calls and no other
//   sandboxed not NUMBER        forbids this one
//   sandboxed exec NUMBER       forbids it with PROT_EXEC in its third argument
//   sandboxed thread NUMBER     forbids it to a second thread
//   sandboxed sleep NUMBER      forbids it, and sleeps for a second before each answer
//   sandboxed wrap NUMBER COMMAND...   forbids it to the command
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ADD(...) (rules[length++] = (struct sock_filter)__VA_ARGS__)

static struct sock_filter rules[200];
static unsigned short length;
static int sleeps;
static char **command;

static void *serve(void *unused) {
    free(malloc(1));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){length, rules})) _exit(3);
    if (command) execvp(*command, command), _exit(3);
    for (char line[64]; write(1, "ok\n", 3) == 3 && read(0, line, sizeof line) > 0;) {
        void *volatile block = malloc(100);
        free(block);
        if (sleeps && usleep(1000000)) _exit(4);
    }
    exit(0);
    return unused;
}

int main(int count, char **arguments) {
    if (count < 3 || count > 90) return 3;
    const char *mode = arguments[1];
    int is_list = !strcmp(mode, "only"), by_argument = !strcmp(mode, "exec");
    sleeps = !strcmp(mode, "sleep");
    if (!strcmp(mode, "wrap")) command = arguments + 3, count = 3;
    ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0));
    for (int i = 2; i < count; i++) {
        ADD(BPF_JUMP(BPF_JMP | BPF_JEQ, atoi(arguments[i]), 0, by_argument ? 3 : 1));
        if (by_argument) {
            ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 32));
            ADD(BPF_JUMP(BPF_JMP | BPF_JSET, PROT_EXEC, 0, 1));
        }
        ADD(BPF_STMT(BPF_RET, is_list ? SECCOMP_RET_ALLOW : SECCOMP_RET_KILL_PROCESS));
    }
    ADD(BPF_STMT(BPF_RET, is_list ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW));
    if (strcmp(mode, "thread")) serve(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    pthread_join(thread, NULL);
}
