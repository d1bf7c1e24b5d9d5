//! The live process and both kinds of core give the answer of a traced run, and the allocator's totals.

use super::{
    Answer, HOLDERS, SMALL, SOURCE, amount, app, gcore, inspect, kernel_core, start,
    wait_until_idle,
};
use crate::support::{Build, Running, Scratch, Trace, allocator};

/// The pid, the usable bytes of the sessions, and all that the allocator has given out.
fn told(program: &Running) -> [u64; 3] {
    let output = program.stdout();
    let words = output.lines().last().unwrap().split(' ').map(|it| it.parse().unwrap());
    Vec::from_iter(words).try_into().unwrap()
}

fn live(dir: &Scratch, program: &Running, name: &str) -> Trace {
    wait_until_idle(program.pid());
    inspect(dir, name, &["-q", &program.pid().to_string()]).0
}

/// Returns the answer.
#[track_caller]
fn assert_all_agree(dir: &Scratch, setup: &str, app: &str) -> Answer {
    let program = start(dir, &format!("{setup}; exec {app}"));
    let answer = Answer::of(&live(dir, &program, "live.htr"));
    answer.assert_right(app);
    assert_eq!(answer.holders["g_sessions"].1, told(&program)[1], "{app}");
    for core in gcore(dir, program.pid()).into_iter().chain([kernel_core(dir, setup, app, "")]) {
        let (trace, _) = inspect(dir, "core.htr", &["-q", &core]);
        assert_eq!(Answer::of(&trace), answer, "{core} of {app}");
    }
    program.finish().success();
    answer
}

#[test]
fn glibc_agrees_with_a_traced_run() {
    let dir = Scratch::new();
    let inspected = assert_all_agree(&dir, "true", app());
    let (program, trace) = dir.record(&[app()]).flag("graph").spawn();
    let pid = program.line(1).split(' ').next().unwrap().to_owned();
    wait_until_idle(pid.parse().unwrap());
    dir.heaptrace(&["snapshot", &pid, "--graph"]).success();
    let traced = Answer::of(&trace);
    program.finish().success();
    let counts = |it: &Answer| Vec::from_iter(it.holders.iter().map(|it| (it.0.clone(), it.1.0)));
    assert_eq!((counts(&traced), traced.leaked.0), (counts(&inspected), inspected.leaked.0));
    for (name, count, bytes) in HOLDERS {
        assert_eq!(traced.holders[name], (count, bytes));
    }
}

#[test]
fn jemalloc_mimalloc_and_tcmalloc_agree() {
    for build in [
        Build::JemallocShared,
        Build::Mimalloc2Shared,
        Build::Mimalloc3Static,
        Build::TcmallocShared,
    ] {
        let dir = Scratch::new();
        let Some(app) = dir.compile_with(build, SOURCE, &[]) else { continue };
        // Otherwise gcore writes a gigabyte of reserved zeros.
        assert_all_agree(&dir, &format!("{SMALL} MIMALLOC_ARENA_RESERVE=32MiB"), &app);
    }
}

#[test]
fn a_statically_linked_program_agrees() {
    for flag in ["-static", "-static-pie"] {
        let dir = Scratch::new();
        assert_all_agree(&dir, SMALL, &dir.compile(SOURCE, &[flag]));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn musl_agrees() {
    for flags in [&[][..], &["-static"]] {
        let Some(dir) = crate::musl::built(SOURCE, flags) else { return };
        assert_all_agree(&dir, SMALL, &dir.join("app"));
    }
}

#[test]
fn a_stripped_static_program_keeps_its_blocks_and_leaks() {
    let dir = Scratch::new();
    let program = start(&dir, &format!("exec {}", dir.compile(SOURCE, &["-static", "-s"])));
    let answer = Answer::of(&live(&dir, &program, "live.htr"));
    assert_eq!(answer.leaked, (10, 10_000));
    assert!(answer.holders.values().any(|&it| it == (1, 648)), "{answer:#?}");
}

#[test]
fn the_totals_are_glibcs() {
    let dir = Scratch::new();
    // It counts the blocks in its caches as given out.
    let settings = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1";
    let program = start(&dir, &format!("{settings} exec {}", app()));
    let (count, bytes) = amount(&live(&dir, &program, "live.htr").report(&[])["totals"], "live");
    // A header for each block, a second one for the block that is mapped, and each thread's cache.
    assert_eq!(bytes + 8 * count + 8 + 2 * 0x290, told(&program)[2]);
}

#[test]
fn the_totals_are_jemallocs() {
    let Some(jemalloc) = allocator("jemalloc") else { return };
    let dir = Scratch::new();
    let script = format!("MALLOC_CONF=tcache:false LD_PRELOAD={jemalloc} exec {}", app());
    let program = start(&dir, &script);
    let (_, bytes) = amount(&live(&dir, &program, "live.htr").report(&[])["totals"], "live");
    assert_eq!(bytes, told(&program)[2]);
}

/// Each of its threads has a stack for signals, which is never used and so has no contents in a core.
#[test]
fn the_core_of_a_rust_program_proves_its_leak() {
    let text = r#"#[inline(never)]
        fn leak() { std::hint::black_box(Box::leak(Box::new([1u8; 3000]))); }
        fn main() {
            std::thread::spawn(leak).join().unwrap();
            std::process::abort();
        }"#;
    let dir = Scratch::new();
    let core = kernel_core(&dir, SMALL, &dir.compile_text("app.rs", text, &[]), "");
    let answer = Answer::of(&inspect(&dir, "core.htr", &[&core]).0);
    assert_eq!((answer.leaked, answer.is_conclusive), ((1, 3000), true));
}
