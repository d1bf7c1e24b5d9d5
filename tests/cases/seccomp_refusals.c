// Sandboxes itself so that sockets, memory files and reading by process_vm_readv are refused.
// expect: site_inside allocations=2 allocated_bytes=56 live_count=2 live_bytes=56
// expect-or-warn: site_child allocations=1 allocated_bytes=29 live_count=1 live_bytes=29
// warning: not traced
#include "case.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#define REFUSE(call)                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

MALLOC_SITE(site_inside, 28)
MALLOC_SITE(site_child, 29)

static void *run(void *unused) {
    site_inside();
    return unused;
}

int main(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        REFUSE(SYS_socket),
        REFUSE(SYS_memfd_create),
        REFUSE(SYS_process_vm_readv),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    // The emulator refuses the filter, and that must change nothing.
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == (EMULATED ? -1 : 0));
    run(NULL);
    in_thread(run);
    IN_CHILD(CHECK(site_child()));
}
