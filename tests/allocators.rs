//! Programs that bring an allocator or a sanitizer of their own.

mod answers;
mod entry_points;
mod jemalloc;
mod matrix;
mod mimalloc;
mod patching;

use crate::counts::check_every_hook;
use crate::custom_allocators::attached;
use crate::support::{Scratch, Start, Trace, allocator, library};

/// Each library, and a function that only it has, which gives the size of one of its blocks.
const ALLOCATORS: [(&str, &str); 3] = [
    ("jemalloc", "malloc_usable_size"),
    ("tcmalloc_minimal", "tc_malloc_size"),
    ("mimalloc", "mi_usable_size"),
];

pub fn paths() -> impl Iterator<Item = String> {
    ALLOCATORS.into_iter().filter_map(|(name, _)| allocator(name))
}

#[test]
fn a_linked_or_preloaded_allocator_still_serves_the_program() {
    let dir = Scratch::new();
    let object = dir.compile_as("app.o", "programs/known_answers.cpp", &["-c"]);
    dir.compile_text("plain.cpp", "", &[&object]);
    for (name, function) in ALLOCATORS {
        let Some(path) = allocator(name) else { continue };
        dir.compile_text("linked.cpp", "", &[&object, &path]);
        for start in Start::BOTH {
            check_every_hook(&dir.record(&["./linked", function]).start(start).trace());
        }
        check_every_hook(&dir.record(&["./plain", function]).env("LD_PRELOAD", &path).trace());
    }
}

#[test]
fn copies_of_strings_and_sized_frees_are_seen_under_every_allocator() {
    let (dir, source) = (Scratch::new(), "programs/entry_points.c");
    let own =
        dir.compile_as("libown.so", source, &["-DALLOCATOR", "-shared", "-fPIC", "-fno-builtin"]);
    for allocator in ["-lc".into(), own].into_iter().chain(paths()) {
        // Beside jemalloc, these names still lead to glibc's heap.
        let second_names = !allocator.contains("jemalloc");
        let define = if second_names { "-DSECOND_NAMES" } else { "-USECOND_NAMES" };
        let app =
            dir.compile(source, &["-fno-builtin", define, "-Wl,--no-as-needed,-z,now", &allocator]);
        let check = |trace: Trace, is_attached: bool| {
            let report = trace.report(&[]);
            assert_eq!(report["complete"], !(second_names && is_attached), "{allocator}: {report}");
            let (made, live) = (trace.sums("allocations"), trace.sums("live-bytes"));
            let sites = ["strdup", "strndup", "wcsdup", "sized", "aligned", "second_names"];
            let seen = sites.map(|it| format!("site_{it}")).map(|it| (made.of(&it), live.of(&it)));
            let last = if second_names { (5, 134) } else { (0, 0) };
            let expected = [(100, 700), (100, 500), (100, 1200), (100, 0), (100, 0), last];
            assert_eq!(seen, expected, "{allocator}");
            assert_eq!(trace.sums("live-count").of("site_realpath"), 100, "{allocator}");
        };
        for start in Start::BOTH {
            check(dir.record(&[&app]).start(start).trace(), false);
        }
        check(attached(&dir, &app, &[]), true);
    }
}

#[test]
fn calls_of_glibcs_second_names_that_pass_the_hooks_by_make_the_trace_incomplete() {
    const SOURCE: &str = r#"
        #include <stdio.h>
        void *__libc_malloc(size_t);
        int main(int argc, char **) {
            if (argc > 1 && (puts("ready") < 0 || fflush(stdout) || getchar() < 0)) return 1;
            return !__libc_malloc(100);
        }"#;
    let dir = Scratch::new();
    let check = |trace: Trace| {
        let report = trace.report(&[]);
        assert!(report["warnings"].to_string().contains("calls glibc's __libc_malloc"), "{report}");
        assert_eq!(report["complete"], false);
    };
    let app = dir.compile_text("lazy.c", SOURCE, &["-Wl,-z,lazy"]);
    check(attached(&dir, &app, &[]));
    let Some(jemalloc) = allocator("jemalloc") else { return };
    let app = dir.compile_text("beside.c", SOURCE, &["-Wl,--no-as-needed", &jemalloc]);
    check(dir.record(&[&app]).trace());
}

#[test]
fn a_namespace_from_before_an_attach_makes_the_trace_incomplete() {
    const SOURCE: &str = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
            if (!dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW)) return 1;
            puts("ready");
            return fflush(stdout) || getchar() < 0;
        }"#;
    let dir = Scratch::new();
    let report = attached(&dir, &dir.compile_text("apart.c", SOURCE, &[]), &[]).report(&[]);
    assert!(report["warnings"].to_string().contains("called dlmopen"), "{report}");
    assert_eq!(report["complete"], false);
}

#[test]
fn an_allocator_preloaded_first_is_patched_if_it_is_known_and_else_named() {
    let dir = Scratch::new();
    let app = dir.compile("programs/known_answers.cpp", &[]);
    let before = |allocator: &str| {
        let recording = dir.record(&[&app]).start(Start::Preload);
        recording.env("LD_PRELOAD", &format!("{allocator}:{}", library())).trace()
    };
    let flags = ["-DALLOCATOR", "-shared", "-fPIC", "-fno-builtin"];
    let report =
        before(&dir.compile_as("libown.so", "programs/entry_points.c", &flags)).report(&[]);
    assert!(report["warnings"].to_string().contains("comes before heaptrace's"), "{report}");
    let Some(mimalloc) = allocator("mimalloc") else { return };
    check_every_hook(&before(&mimalloc));
}

const SANITIZED: &str = r#"
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static void *work(void *) {
    char *volatile block = new char[10];
    delete[] block;
    return nullptr;
}
int main(int argc, char **) {
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    int status;
    if (fork() == 0) _exit(work(nullptr) != nullptr);
    wait(&status);
    char *volatile block = new char[10];
    argc > 1 ? free(block) : delete[] block;
    return status + system("exit 0");
}
"#;

#[test]
fn a_sanitized_program_runs_unharmed_and_is_named() {
    let dir = Scratch::new();
    let builds: [&[&str]; 4] = [
        &["-fsanitize=thread"],
        &["-fsanitize=leak"],
        &["-fsanitize=address", "-static-libasan"],
        &["-fsanitize=address"],
    ];
    // Older sanitizers crash by chance where the kernel randomises many bits of an address.
    let fixed = ["setarch", "-R"];
    for flags in builds {
        let app = dir.compile_text("sanitized.cpp", SANITIZED, flags);
        let warnings =
            dir.record(&[fixed[0], fixed[1], &app]).trace().report(&[])["warnings"].to_string();
        assert!(warnings.contains("sanitized"), "{flags:?}: {warnings}");
        let preload = format!("LD_PRELOAD={}", library());
        dir.run(&[fixed[0], fixed[1], "env", &preload, "HEAPTRACE_OUTPUT=/dev/null", &app])
            .success();
    }
    let preload = format!("LD_PRELOAD={}", library());
    let caught = dir.run(&[fixed[0], fixed[1], "env", &preload, "./sanitized", "misuse"]).exits(1);
    assert!(caught.stderr.contains("alloc-dealloc-mismatch"), "{}", caught.stderr);
    assert!(caught.stderr.contains("heaptrace: it is built with a sanitizer"), "{}", caught.stderr);
}
