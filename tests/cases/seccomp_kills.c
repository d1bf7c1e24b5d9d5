// Children sandbox themselves ever more tightly, on pain of death, and go on allocating.
// not-on: qemu-aarch64, which has no seccomp
// expect: site_before allocations=5 allocated_bytes=105 live_count=5 live_bytes=105
// expect: site_mild allocations=2 allocated_bytes=44 live_count=2 live_bytes=44
// expect: site_offline allocations=2 allocated_bytes=46 live_count=2 live_bytes=46
// expect-or-warn: site_bare allocations=300000
// warning: later events
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "case.h"

#define RULE(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, action)
#define FILTER(otherwise, ...)                                                                 \
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_ABS, 0), __VA_ARGS__, BPF_STMT(BPF_RET, otherwise)}; \
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules}

MALLOC_SITE(site_before, 21)
MALLOC_SITE(site_mild, 22)
MALLOC_SITE(site_offline, 23)
MALLOC_SITE(site_bare, 24)

static void *offline(void *unused) { return site_offline() ? unused : &errno; }

static void without_tracing(void) {
    FILTER(SECCOMP_RET_ALLOW, RULE(SYS_ptrace, SECCOMP_RET_KILL_PROCESS));
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0 && site_mild());
    IN_CHILD(site_mild());
}

static void without_sockets(void) {
    FILTER(SECCOMP_RET_ALLOW, RULE(SYS_socket, SECCOMP_RET_TRAP));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    CHECK(!offline(NULL) && !in_thread(offline));
    IN_CHILD(offline(NULL); _exit(execl("/bin/true", "true", (char *)NULL)));
}

static void churn(void) { REPEAT(100000) free(site_bare()); }

static void only_exiting(void) {
    FILTER(SECCOMP_RET_KILL_PROCESS, RULE(SYS_exit_group, SECCOMP_RET_ALLOW));
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    churn();
    exit(0);
}

// The kernel refuses this where a filter is already in force, as in a container.
static void strictly(void) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 || errno == EINVAL);
    churn();
    syscall(SYS_exit, 0);
}

static void without_the_clock(void) {
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0 || errno == EINVAL);
    churn();
}

int main(void) {
    void (*sandboxes[])(void) = {without_tracing, without_sockets, only_exiting, strictly, without_the_clock};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REPEAT(5) IN_CHILD(site_before(); sandboxes[turn]());
}
