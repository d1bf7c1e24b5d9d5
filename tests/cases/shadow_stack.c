// Keeps a shadow stack for a child, by stepping through it: each `ret` in the hooks must go back to
// its own `call`. The library must also say so, or the loader would turn a real one off.
// On aarch64, whose guard is branch target identification, each entry point needs a landing pad.
// expect: site_stepped allocations=2 allocated_bytes=57 live_count=0
// unverifiable: libgcc's unwinder takes too many steps
#include "case.h"

SITE void site_stepped(void) {
    void *volatile block = malloc(50);
    free(block);
    block = strdup("copied");
    free(block);
}

#ifdef __x86_64__
#include <link.h>
#include <sys/ptrace.h>
#include <sys/user.h>

static int find_mark(struct dl_phdr_info *object, size_t, void *is_marked) {
    // The property's type, its length, and the bit for a shadow stack without that for IBT.
    const uint32_t mark[] = {0xc0000002, 4, 2};
    for (int at = 0; at < object->dlpi_phnum && strstr(object->dlpi_name, "libheaptrace"); at++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
        void *start = (void *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == 0x6474e553 && memmem(start, segment->p_memsz, mark, sizeof mark))
            *(int *)is_marked = 1;
    }
    return 0;
}

static void step_through(pid_t child) {
    static unsigned long shadow[4096];
    struct user_regs_struct before, after;
    int status, depth = 0, returns = 0;
    CHECK(waitpid(child, &status, 0) == child && ptrace(PTRACE_GETREGS, child, 0, &after) == 0);
    do {
        before = after;
        unsigned long code = ptrace(PTRACE_PEEKTEXT, child, before.rip, 0);
        CHECK(ptrace(PTRACE_SINGLESTEP, child, 0, 0) == 0 && waitpid(child, &status, 0) == child);
        CHECK(WIFSTOPPED(status) && ptrace(PTRACE_GETREGS, child, 0, &after) == 0);
        if (WSTOPSIG(status) != SIGTRAP) break;
        while ((code & 0xf0) == 0x40 || (code & 0xfe) == 0xf2 || (code & 0xfe) == 0x66) code >>= 8;
        if ((code & 0xff) == 0xe8 || (code & 0x38ff) == 0x10ff) {
            shadow[depth++] = ptrace(PTRACE_PEEKDATA, child, after.rsp, 0);
        } else if ((code & 0xff) == 0xc3 && depth > 0) {
            CHECK(shadow[--depth] == after.rip);
            returns++;
        }
    } while (depth < 4096);
    CHECK(WSTOPSIG(status) == SIGSTOP && returns > 50 && ptrace(PTRACE_DETACH, child, 0, 0) == 0);
    reap(child);
}

int main(void) {
    int is_marked = 0;
    dl_iterate_phdr(find_mark, &is_marked);
    CHECK(is_marked);
    pid_t child = fork();
    if (child > 0) return step_through(child), 0;
    CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
    site_stepped();
    munmap(guarded(4096), 4096);
    CHECK(execl("/nowhere", "1", "2", "3", "4", "5", "6", "7", NULL) == -1);
    CHECK(syscall(SYS_getpid) == getpid() && raise(SIGSTOP) == 0);
    _exit(0);
}
#else
int main(void) {
    const char *entries[] = {"malloc", "free", "_Znwm", "_ZdlPv", "strdup", "execl", "syscall"};
    const uint32_t bti_c = 0xd503245f;
    REPEAT(7) CHECK(*(uint32_t *)dlsym(RTLD_DEFAULT, entries[turn]) == bti_c);
    site_stepped();
}
#endif
