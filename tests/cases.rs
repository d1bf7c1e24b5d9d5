//! The programs of `tests/cases`, whose README explains their headers.

use std::fs;
use std::path::Path;

use crate::support::{
    Scratch, Start, Sums, Trace, have, have_root, is_platform, skip, source_path,
};

const METRICS: [&str; 4] = ["allocations", "allocated_bytes", "live_count", "live_bytes"];

/// Like [`Scratch::compile_as`].
type Compile = fn(&Scratch, &str, &str, &[&str]) -> String;

struct Case {
    source: String,
    text: String,
    built: Scratch,
}

impl Case {
    /// Skips, and returns `None`, if the case can't run here.
    fn build(name: &str, more_flags: &[&str]) -> Option<Self> {
        Self::build_with(Scratch::compile_as, name, more_flags)
    }

    fn build_with(compile: Compile, name: &str, more_flags: &[&str]) -> Option<Self> {
        let sources = ["c", "cpp"].map(|ending| source_path(&format!("cases/{name}.{ending}")));
        let source = sources.into_iter().find(|path| Path::new(path).exists()).unwrap();
        let case =
            Self { text: fs::read_to_string(&source).unwrap(), source, built: Scratch::new() };
        if let Some(line) =
            case.headers("not-on").find(|it| is_platform(it.split(", ").next().unwrap()))
        {
            skip(&format!("{name} can't run on {line}"));
            return None;
        }
        if case.headers("needs").next().is_some() && !have_root() {
            return None;
        }
        for plugin in case.headers("plugin") {
            let (define, file) = plugin.split_once(' ').unwrap();
            compile(&case.built, file, &case.source, &["-shared", "-fPIC", define]);
        }
        let flags = case.headers("flags").flat_map(str::split_whitespace);
        let flags: Vec<_> = more_flags.iter().copied().chain(flags).collect();
        compile(&case.built, "case", &case.source, &flags);
        Some(case)
    }

    fn build_all(names: &[&str], more_flags: &[&str]) -> Vec<Self> {
        names.iter().filter_map(|name| Self::build(name, more_flags)).collect()
    }

    fn headers(&self, key: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("// {key}: ");
        self.text.lines().filter_map(move |line| {
            let value = line.strip_prefix(&prefix)?;
            let Some((usual, exception)) = value.split_once("; but on ") else {
                return Some(value);
            };
            let (platform, there) = exception.split_once(": ").unwrap();
            Some(if is_platform(platform) { there } else { usual })
        })
    }

    /// Each run gets a fresh folder, as some cases change theirs.
    fn check(&self, start: Start, variables: &[(&str, &str)]) {
        println!("{} under {start:?} with {variables:?}", self.source);
        let dir = Scratch::new();
        for file in fs::read_dir(self.built.path()).unwrap().map(Result::unwrap) {
            fs::hard_link(file.path(), Path::new(dir.path()).join(file.file_name())).unwrap();
        }
        let mut recording = dir.record(&["./case"]).start(start).flag("quiet");
        for (name, value) in variables {
            recording = recording.env(name, value);
        }
        let (finished, trace) = recording.finish();
        let finished =
            finished.exits(self.headers("exit").next().map_or(0, |it| it.parse().unwrap()));
        assert!(!finished.stderr.contains("ld.so"), "{}", finished.stderr);
        self.check_trace(&trace);
    }

    fn check_trace(&self, trace: &Trace) {
        let report = trace.report(&[]);
        let warnings = report["warnings"].to_string();
        let sums = METRICS.map(|metric| match self.text.contains(&format!("{metric}=")) {
            true => trace.sums(&metric.replace('_', "-")),
            false => Sums::parse(""),
        });
        let wrong =
            |key| self.headers(key).flat_map(|it| mismatches(it, &sums)).collect::<Vec<_>>();
        assert_eq!(wrong("expect"), [""; 0], "{warnings}");
        assert!(!warnings.contains("full unwind"), "{warnings}");
        match self.headers("warning").next() {
            Some(warning) if !wrong("expect-or-warn").is_empty() => {
                assert!(warnings.contains(warning), "{warnings}");
            }
            _ => {
                assert_eq!(wrong("expect-or-warn"), [""; 0], "{warnings}");
                assert_eq!(report["complete"], true, "{warnings}");
                assert!(!warnings.contains("not traced"), "{warnings}");
            }
        }
        for stack in self.headers("stack") {
            let frames: Vec<_> = stack.split(' ').collect();
            let found: Vec<_> = sums[0].through(frames[frames.len() - 1]).collect();
            let fits = |stack: &[String]| stack.windows(frames.len()).any(|part| part == frames);
            assert!(!found.is_empty() && found.iter().all(|it| fits(it.0)), "{stack}: {found:?}");
        }
    }
}

/// Compares a line such as `site allocations=2 live_bytes=80` with the trace.
fn mismatches(line: &str, sums: &[Sums; 4]) -> Vec<String> {
    let (pairs, function): (Vec<_>, Vec<_>) = line.split(' ').partition(|word| word.contains('='));
    let compare = |pair: &str| {
        let (metric, value) = pair.split_once('=').unwrap();
        let seen =
            sums[METRICS.iter().position(|it| *it == metric).unwrap()].of(&function.join(" "));
        (seen != value.parse::<u64>().unwrap())
            .then(|| format!("{function:?} {pair}, but it is {seen}"))
    };
    pairs.into_iter().filter_map(compare).collect()
}

const VERIFY: (&str, &str) = ("HEAPTRACE_TEST_VERIFY", "1");

/// The release's libgcc unwinds under the loader's lock, so [`VERIFY`] hangs some cases there.
fn is_release() -> bool {
    is_platform("glibc-2.28") || is_platform("glibc-newest")
}

fn check_every_way(name: &str) {
    let Some(case) = Case::build(name, &[]) else { return };
    let is_verifiable = case.headers("unverifiable").next().is_none() && !is_release();
    case.check(Start::Preload, &[]);
    if is_verifiable {
        case.check(Start::Run, &[VERIFY]);
    }
    // Emulation is too slow for a third run.
    if !is_verifiable || !is_platform("qemu-aarch64") {
        case.check(Start::Run, &[]);
    }
}

/// Builds a case with another compiler, and runs it once.
pub fn check_built_with(compile: Compile, name: &str, start: Start) {
    if let Some(case) = Case::build_with(compile, name, &[]) {
        case.check(start, &[]);
    }
}

macro_rules! cases {
    ($($name:ident)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            check_every_way(stringify!($name));
        })*
    };
}

cases! {
    aligned_family
    alloca_frames
    alloca_stale_frames
    assembly_without_tables
    before_after_main
    c_host_cpp_plugin
    cancel_pending
    cancel_unwinds
    chdir_setuid
    child_killed
    chroot_jail
    close_all_fds
    closed_stdio
    coroutines
    cross_thread_realloc
    daemon_double_fork
    deep_recursion
    descriptor_reuse
    descriptors_exhausted
    dlclose_same_address
    dlerror_kept
    dlmopen_namespace
    dlopen_deepbind
    dlopen_fails
    dlopen_from_threads
    dlopen_rebuilt
    dlopen_runpath
    dlopen_then_chdir
    dynamic_tls
    end_abort
    end_double_free
    end_segfault
    end_sigkill
    end_without_handlers
    errno_slow_paths
    exception_longjmp
    exec_clear_env
    exec_descriptor
    exec_fails
    exec_family
    exec_from_thread
    exec_large_environment
    exec_own_preload
    exec_raw_syscall
    exec_script
    exit_from_thread
    fiber_stacks
    fiber_unmapped
    float_state
    fork_crowd
    fork_from_thread
    fork_no_exec
    fork_orphans
    fork_raw
    fork_threaded
    function_addresses
    generated_code
    guard_in_own_stack
    huge_blocks
    huge_frames
    ifunc_resolver
    keys_exhausted
    libc_aliases
    libc_aliases_wrapped
    library_in_gap
    library_malloc
    library_operator_new
    library_starts_first
    limit_address_space
    limit_file_size
    limit_stack
    linked_jemalloc
    loader_lock_order
    locked_memory
    main_pthread_exit
    malloc_calloc_errno
    many_stacks
    network_namespace
    new_delete_forms
    new_handler_throw
    no_visible_child
    noreturn_calls
    optional_functions
    own_malloc
    own_operator_new
    own_thread_stacks
    pid_namespace
    preinit_array
    process_title
    realloc_corners
    same_sp_callers
    seccomp_kills
    seccomp_refusals
    setuid_exec
    shadow_stack
    short_threads
    signal_altstack
    signal_every_instruction
    signal_inside_allocator
    signal_inside_hook
    signal_interrupts_waits
    signal_mask_kept
    signal_nested_fault
    single_thread_check
    small_stack
    smashed_frames
    spawn_and_leave
    spawn_cleared
    spawn_pidfd
    system_popen_cleared
    ten_thousand_threads
    thousand_live_threads
    thread_destructors
    thread_handoff
    threads_from_plugin
    vfork_exec
}

#[test]
fn every_case_is_listed() {
    for file in fs::read_dir(source_path("cases")).unwrap().map(|file| file.unwrap().path()) {
        let is_case = file.extension().is_some_and(|ending| ending == "c" || ending == "cpp");
        assert!(
            !is_case || NAMES.iter().any(|name| file.file_stem().unwrap() == *name),
            "{file:?}"
        );
    }
}

#[test]
fn stacks_hold_however_the_program_is_built() {
    let mut builds: Vec<&[&str]> =
        vec![&["-no-pie", "-fno-pie"], &["-O0", "-fno-plt", "-Wl,--hash-style=sysv"]];
    if is_platform("qemu-aarch64") || cfg!(target_arch = "aarch64") {
        builds.push(&["-mbranch-protection=none", "-fstack-protector-all"]);
        builds.push(&[
            "-mbranch-protection=pac-ret+leaf",
            "-march=armv8.3-a",
            "-fomit-frame-pointer",
        ]);
    } else {
        builds.push(&["-fno-omit-frame-pointer", "-mstackrealign", "-fstack-protector-all"]);
    }
    for flags in builds {
        for case in
            Case::build_all(&["alloca_frames", "signal_altstack", "function_addresses"], flags)
        {
            case.check(Start::Run, &[VERIFY]);
        }
    }
}

#[test]
fn the_order_holds_without_the_cycle_counter() {
    for case in Case::build_all(&["cross_thread_realloc", "thread_handoff"], &[]) {
        case.check(Start::Run, &[("HEAPTRACE_TEST_CLOCK", "other")]);
    }
}

#[test]
fn sampling_leaves_floating_point_alone() {
    let dir = Scratch::new();
    let case = dir.compile("cases/float_state.c", &["-lm"]);
    let trace = dir.record(&[&case]).option("sample", "10K").trace();
    let estimate = trace.sums("allocated-bytes").of("site_exact");
    assert!(estimate.abs_diff(100_000_000) < 6_000_000, "{estimate}");
}

#[test]
fn counts_hold_under_other_allocators() {
    let names = ["new_delete_forms", "fork_threaded", "thread_destructors", "before_after_main"];
    let cases = Case::build_all(&names, &[]);
    for allocator in crate::allocators::paths().filter(|path| have(path)) {
        for case in &cases {
            let variables = [("LD_PRELOAD", &*allocator), VERIFY];
            case.check(Start::Run, &variables[..if is_release() { 1 } else { 2 }]);
        }
    }
}

#[test]
fn counts_hold_while_graphs_are_taken() {
    let names = [
        "cancel_unwinds",
        "daemon_double_fork",
        "exec_from_thread",
        "exit_from_thread",
        "fiber_stacks",
    ];
    for case in Case::build_all(&names, &[]) {
        case.check(Start::Preload, &[("HEAPTRACE_GRAPH_EVERY", "2ms")]);
    }
}

#[test]
fn sampling_leaves_new_and_delete_as_they_are() {
    let names =
        ["new_delete_forms", "new_handler_throw", "own_operator_new", "library_operator_new"];
    for case in Case::build_all(&names, &[]) {
        case.built.record(&["./case"]).option("sample", "1M").trace();
    }
    let source = r#"
        extern "C" __attribute__((noipa)) char *kept() { return new char[100]; }
        extern "C" __attribute__((noipa)) char *dropped() { return new char; }
        int main() { for (int i = 0; i < 400000; i++) kept(), delete dropped(); }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.cpp", source, &["-fno-optimize-sibling-calls"]);
    let trace = dir.record(&[&app]).option("sample", "1K").trace();
    let (made, live) = (trace.sums("allocations"), trace.sums("live-count"));
    // About 37,000 and 780 samples: six standard deviations are 3% and 22%.
    assert!(live.of("kept").abs_diff(400_000) < 12_000, "{}", live.of("kept"));
    assert!(made.of("dropped").abs_diff(400_000) < 88_000, "{}", made.of("dropped"));
    assert_eq!(live.of("dropped"), 0);
}
