//! The hard cases of leading an allocator's entry points to the hooks, and of saying when that fails.

use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::json;

use crate::attach::{Attached, order, ready};
use crate::custom_allocators::attached;
use crate::support::{Build, Running, Scratch, Start, Trace, binary, have, wait_until};

const PROLOGUES: &str = "programs/patching/prologues.c";

/// The allocations, allocated bytes and live bytes below a function.
fn figures(trace: &Trace, site: &str) -> [u64; 3] {
    ["allocations", "allocated-bytes", "live-bytes"].map(|measure| trace.sums(measure).of(site))
}

fn each_way(dir: &Scratch, app: &str, check: impl Fn(&Trace)) {
    Start::BOTH.into_iter().for_each(|start| check(&dir.record(&[app]).start(start).trace()));
    check(&attached(dir, app, &[]));
}

#[track_caller]
fn assert_exact(trace: &Trace) {
    trace.complete_report();
    assert_eq!(figures(trace, "site_work"), [10, 1000, 100]);
}

#[track_caller]
fn assert_gap(trace: &Trace, module: &str, words: &str) {
    let report = trace.report(&[]);
    assert_eq!(report["gaps"], json!([format!("allocator:{module}")]), "{report}");
    assert_eq!(report["complete"], false);
    assert!(report["warnings"].to_string().contains(words), "{}", report["warnings"]);
}

fn with_prologue(dir: &Scratch, code: &str, flags: &[&str]) -> String {
    dir.compile_as("app", PROLOGUES, &[&[&format!("-DPROLOGUE=\"{code}\"")[..]], flags].concat())
}

#[test]
fn an_executables_own_malloc_is_traced_and_keeps_its_callers_registers() {
    let dir = Scratch::new();
    for flags in
        [&["-fno-builtin"][..], &["-fno-builtin", "-fno-pie", "-no-pie", "-fcf-protection"]]
    {
        each_way(&dir, &dir.compile("programs/patching/own_malloc.c", flags), |trace| {
            trace.complete_report();
            assert_eq!(figures(trace, "site_registers"), [200, 6400, 2400]);
            assert_eq!(figures(trace, "site_library"), [20, 1170, 1000]);
        });
    }
}

#[test]
fn an_own_malloc_that_is_inlined_makes_the_trace_incomplete() {
    let dir = Scratch::new();
    let app = dir.compile("programs/patching/own_malloc.c", &["-fno-builtin", "-DINLINED"]);
    assert_gap(
        &dir.record(&[&app]).trace(),
        "own_malloc",
        "site_registers seems to have malloc inlined",
    );
}

#[test]
fn an_inlined_operator_new_is_told_by_its_state_wherever_that_is() {
    let dir = Scratch::new();
    for state in ["-DSTATE=static", "-DSTATE=static __thread"] {
        for place in [&[][..], &["-fno-pie", "-no-pie"]] {
            let record = |flag| {
                let flags = [&[state, flag][..], place].concat();
                dir.record(&[&dir.compile("programs/patching/inlined_new.cpp", &flags)]).trace()
            };
            assert_gap(&record("-UAPART"), "inlined_new", "seems to have operator new");
            let apart = record("-DAPART");
            apart.complete_report();
            assert_eq!(figures(&apart, "site_inlined"), [1, 40, 40], "{state} {place:?}");
        }
    }
}

#[test]
fn an_attach_waits_for_an_own_mallocs_lock_and_keeps_the_header_of_new() {
    let dir = Scratch::new();
    for helper in ["-DHELPER=static inline", "-DHELPER=APART static"] {
        let app = dir.compile("programs/patching/locked_malloc.cpp", &["-fno-builtin", helper]);
        let program = ready(&mut dir.command(&[&app]));
        for _ in 0..3 {
            let attached = Attached::to(&dir, program.pid(), &[]);
            wait_until("a string", || attached.trace.sums("allocations").of("main") >= 2);
            attached.detach();
        }
        program.finish().success();
    }
}

#[test]
fn what_an_allocators_callback_frees_is_seen() {
    const SOURCE: &str = r#"
        #include <mimalloc.h>
        #include <stdlib.h>
        void *volatile kept;
        __attribute__((noipa)) void site_of_glibc(void) { kept = malloc(100); }
        static void release(bool force, unsigned long long beat, void *context) { free(kept), kept = NULL; }
        int main(void) {
            site_of_glibc();
            mi_register_deferred_free(release, NULL);
            for (int i = 0; i < 100000 && kept; i++) mi_free(mi_malloc(1 << 20));
            return kept != NULL;
        }"#;
    let dir = Scratch::new();
    let source = dir.write("app.c", SOURCE);
    let Some(app) = dir.compile_with(Build::MimallocCrate, &source, &[]) else { return };
    assert_eq!(figures(&dir.record(&[&app]).trace(), "site_of_glibc"), [1, 100, 0]);
}

#[test]
fn an_own_operator_new_may_throw_and_its_handler_may_free() {
    let dir = Scratch::new();
    // A wrapper of `malloc` is seen there, with its header.
    for (flag, size) in [("-UWRAPS", 48), ("-static-libstdc++", 48), ("-DWRAPS", 64)] {
        each_way(&dir, &dir.compile("programs/patching/own_new.cpp", &[flag]), |trace| {
            trace.complete_report();
            assert_eq!(figures(trace, "site_reserve"), [1, size, 0], "{flag}");
            assert_eq!(figures(trace, "site_after_throw"), [20, 20 * size, 10 * size], "{flag}");
        });
    }
}

#[test]
fn instructions_that_depend_on_their_place_still_work_in_a_trampoline() {
    let dir = Scratch::new();
    for code in [
        "add nothing(%rip), %rdi; jmp take",
        "test %rdi, %rdi; jnz 2f; ud2; 2: jmp take",
        "push %rbx; .cfi_adjust_cfa_offset 8; call take; pop %rbx; ret",
        "endbr64; jmp take",
    ] {
        let app = with_prologue(&dir, code, &[]);
        assert_exact(&dir.record(&[&app]).trace());
        assert_exact(&attached(&dir, &app, &[]));
    }
}

#[test]
fn a_function_with_a_jump_into_its_first_bytes_is_left_alone() {
    let dir = Scratch::new();
    let table = "xor %eax, %eax; 2: inc %eax; cmp $2, %eax; je take; lea 3f(%rip), %rcx; \
                 movslq (%rcx), %rdx; add %rcx, %rdx; jmp *%rdx; \
                 .pushsection .rodata; 3: .long 2b - 3b; .popsection";
    for code in [
        "xor %eax, %eax; 2: inc %eax; cmp $3, %eax; jb 2b; jmp take",
        "2: shr %esi; jnz 2b; nop; jmp take",
        "xor %eax, %eax; 2: inc %eax; cmp $2, %eax; jb 3f; jmp take; \
         .pushsection .text.unlikely; 3: jmp 2b; .popsection",
        table,
    ] {
        let trace = dir.record(&[&with_prologue(&dir, code, &[])]).trace();
        assert_gap(&trace, "app", "je_mallocx has a jump into its first instructions");
    }
}

#[test]
fn a_clone_or_a_lost_argument_makes_the_trace_incomplete() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile_as("app", PROLOGUES, &["-DCLONE"])]).trace();
    assert_gap(&trace, "app", "main calls je_mallocx.constprop.0");
    assert_eq!(figures(&trace, "site_work"), [10, 1000, 100]);
    let trace = dir.record(&[&with_prologue(&dir, "mov $100, %edi; jmp take", &[])]).trace();
    assert_gap(&trace, "app", "je_mallocx has lost some of its arguments");
}

#[test]
fn a_slow_path_that_the_program_calls_itself_shows_an_inlined_entry_point() {
    const SOURCE: &str = r#"
        #include <stddef.h>
        void *mi_malloc(size_t), *_mi_malloc_generic(void *, size_t, ...);
        int main(int argc, char **) { return !(argc > 1 ? _mi_malloc_generic(NULL, 1) : mi_malloc(1)); }"#;
    let dir = Scratch::new();
    let Some(flags) = Build::Mimalloc2Static.flags() else { return };
    let app = dir.compile_text("app.c", SOURCE, &Vec::from_iter(flags.iter().map(String::as_str)));
    assert_gap(&dir.record(&[&app]).trace(), "app", "main calls _mi_malloc_generic");
}

#[test]
fn a_heap_whose_blocks_cannot_be_listed_is_a_gap_once_it_is_destroyed() {
    const SOURCE: &str = r#"
        #include <mimalloc.h>
        int main(int argc, char **) {
            mi_heap_t *heap = mi_heap_new();
            if (!mi_malloc(1) || !mi_heap_malloc(heap, 100)) return 1;
            if (argc > 1) mi_heap_destroy(heap);
        }"#;
    let dir = Scratch::new();
    let source = dir.write("app.c", SOURCE);
    let Some(app) = dir.compile_with(Build::Mimalloc2Static, &source, &[]) else { return };
    dir.run(&["objcopy", "--strip-symbol=mi_heap_visit_blocks", &app, "app"]).success();
    dir.record(&["./app"]).trace().complete_report();
    assert_gap(&dir.record(&["./app", "destroy"]).trace(), "app", "it destroyed a heap");
}

#[test]
fn a_stripped_allocator_is_found_through_its_debug_file_or_said_to_be_missing() {
    const SOURCE: &str = r#"
        #include <jemalloc/jemalloc.h>
        #include <stdio.h>
        void *volatile kept;
        __attribute__((noipa)) void site_work(void) {
            for (int i = 0; i < 10; i++) _rjem_free(kept), kept = _rjem_mallocx(100, 0);
        }
        int main(int argc, char **) {
            if (argc > 1 && puts("ready") >= 0 && !fflush(stdout)) getchar();
            site_work();
        }"#;
    let dir = Scratch::new();
    let Some(app) = dir.compile_with(Build::JemallocCrate, &dir.write("app.c", SOURCE), &[]) else {
        return;
    };
    dir.run(&["objcopy", "--only-keep-debug", &app, "app.debug"]).success();
    dir.run(&["objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", &app, "app"]).success();
    each_way(&dir, "./app", assert_exact);
    fs::remove_file(dir.join("app.debug")).unwrap();
    each_way(&dir, "./app", |trace| assert_gap(trace, "app", "no symbol table or debug file"));
    // As BOLT leaves a program.
    dir.run(&["objcopy", "--rename-section", ".rodata=.bolt.org.rodata", "app"]).success();
    assert_gap(&dir.record(&["./app"]).trace(), "app", "no symbol table or debug file");
}

#[test]
fn a_library_is_patched_before_its_constructors_each_time_that_it_is_loaded() {
    const SOURCE: &str = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **) {
            if (argc > 1 && puts("ready") >= 0 && !fflush(stdout)) getchar();
            // More often than there are areas.
            for (int i = 0; i < 40; i++) {
                void *library = dlopen("./libplugin.so", RTLD_NOW);
                if (!library || dlclose(library)) return 1;
            }
        }"#;
    let dir = Scratch::new();
    let plugin = dir.compile_as("libplugin.so", PROLOGUES, &["-DPLUGIN", "-shared", "-fPIC"]);
    each_way(&dir, &dir.compile_text("host.c", SOURCE, &[]), |trace| {
        assert_eq!(figures(trace, "site_work")[..2], [400, 40000]);
    });
    let app = dir.compile_text("linked.c", "int main(void) {}", &["-Wl,--no-as-needed", &plugin]);
    assert_exact(&dir.record(&[&app]).trace());
}

#[test]
fn a_library_that_was_loaded_between_two_attaches_keeps_its_area() {
    const SOURCE: &str = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        int main(void) {
            void *(*allocate)(size_t, int) = NULL;
            for (char path[64]; puts("ok") >= 0 && !fflush(stdout) && scanf("%63s", path) == 1;) {
                void *library = dlopen(path, RTLD_NOW);
                if (!allocate) allocate = dlsym(library, "je_mallocx");
                if (!library || (allocate && !allocate(100, 0))) return 1;
            }
        }"#;
    let dir = Scratch::new();
    dir.compile_as("libplugin.so", PROLOGUES, &["-DPLUGIN", "-shared", "-fPIC"]);
    let host = dir.write("host.c", SOURCE);
    let Some(host) = dir.compile_with(Build::JemallocStatic, &host, &[]) else { return };
    let mut program = ready(&mut dir.command(&[&host]));
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["libutil.so.1"]);
    attached.detach();
    order(&mut program, &["./libplugin.so"]);
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["libresolv.so.2", "libanl.so.1"]);
    assert!(figures(&attached.detach(), "main")[1] >= 200);
    program.finish().success();
}

#[test]
fn an_allocator_whose_file_is_gone_is_a_gap() {
    if !have("setpriv") {
        return;
    }
    const SOURCE: &str = r#"
        #include <stdio.h>
        int main(void) { return puts("ok") < 0 || fflush(stdout) || getchar() != EOF; }"#;
    let dir = Scratch::new();
    let plugin = dir.compile_as("libplugin.so", PROLOGUES, &["-shared", "-fPIC"]);
    let app = dir.compile_text("app.c", SOURCE, &["-Wl,--no-as-needed", &plugin]);
    let program = ready(&mut dir.command(&[&app]));
    fs::remove_file(plugin).unwrap();
    // With these capabilities, root can open a file through its mapping.
    let unprivileged = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"];
    // SAFETY: it has no arguments.
    let is_root = unsafe { libc::geteuid() } == 0;
    let (heaptrace, pid) = (binary(), program.pid().to_string());
    let attach = [&heaptrace, "attach", &pid, "--duration", "100ms", "-o", "gone.htr"];
    dir.run(&[&unprivileged[..if is_root { 2 } else { 0 }], &attach].concat()).success();
    assert_gap(&Trace::at(&dir.join("gone.htr")), "libplugin.so", "its file could not be read");
    program.finish().success();
}

#[test]
fn a_paused_program_is_patched_as_it_starts() {
    let dir = Scratch::new();
    let app = dir.compile_as("app", PROLOGUES, &[]);
    let (mut program, _) = dir.record(&[&app, "wait"]).start(Start::Preload).flag("paused").spawn();
    program.line(1);
    let Attached { collector, trace, .. } = Attached::to(&dir, program.pid(), &[]);
    program.send("");
    program.finish().success();
    collector.finish().success();
    assert_exact(&trace);
}

#[test]
fn code_is_patched_where_no_page_may_be_writable_and_executable() {
    const SOURCE: &str = r#"
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <stddef.h>
        #include <sys/mman.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int, char **argv) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
                BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            };
            struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
            if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) return 1;
            return execv(argv[1], argv + 1);
        }"#;
    let dir = Scratch::new();
    let (jail, app) =
        (dir.compile_text("jail.c", SOURCE, &[]), dir.compile_as("app", PROLOGUES, &[]));
    assert_exact(&dir.record(&[&jail, &app]).trace());
}

#[test]
fn a_detach_restores_the_code() {
    if !have("nm") {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile_as("app", PROLOGUES, &["-fno-pie", "-no-pie"]);
    let symbols = dir.run(&["nm", &app]).success().stdout;
    let address = symbols.lines().find_map(|it| it.strip_suffix(" T je_mallocx")).unwrap();
    let mut program = Running::spawn(&mut dir.command(&[&app, "wait"]));
    program.line(1);
    let memory = fs::File::open(format!("/proc/{}/mem", program.pid())).unwrap();
    let code = || {
        let mut bytes = [0; 32];
        memory.read_exact_at(&mut bytes, u64::from_str_radix(address, 16).unwrap()).unwrap();
        bytes
    };
    let original = code();
    for _ in 0..2 {
        let attached = Attached::to(&dir, program.pid(), &[]);
        assert_ne!(code(), original);
        attached.detach().complete_report();
        assert_eq!(code(), original);
    }
    program.send("");
    program.finish().success();
}

#[test]
fn a_thread_that_will_return_into_the_first_bytes_is_not_harmed() {
    let dir = Scratch::new();
    let app = dir.compile("programs/patching/interrupted.c", &[]);
    let mut program = Running::spawn(&mut dir.command(&[&app]));
    program.line(1);
    let Attached { collector, trace, .. } = Attached::to(&dir, program.pid(), &[]);
    program.send("");
    program.finish().success();
    collector.finish().success();
    assert_gap(&trace, "interrupted", "its threads could not all be stopped outside it");
}
