//! Each function of an allocator's own interface counts once, with the size that was asked for.
//! The programs in `programs/interfaces` print the right figures of their call sites.

use crate::attach::Attached;
use crate::support::{Build, Running, Scratch, Trace};

/// Compiles each file against its allocator's header, and links all of them into one program.
fn link(dir: &Scratch, parts: &[(&str, Build)]) -> Option<String> {
    let mut flags = vec!["-O0".to_owned(), "-fno-builtin".to_owned()];
    for &(file, build) in parts {
        let source = format!("programs/interfaces/{file}");
        flags.push(dir.compile_with(build, &source, &["-c", "-O0", "-fno-builtin"])?);
        flags.extend(build.flags()?);
    }
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    Some(dir.compile("programs/interfaces/main.c", &flags))
}

fn compare(printed: &str, trace: &Trace, what: &str) {
    let sums = ["allocations", "allocated-bytes", "live-bytes"].map(|metric| trace.sums(metric));
    let checked = Vec::from_iter(printed.lines().filter(|line| line.starts_with("site_")));
    let checked = checked.into_iter().filter(|line| !line.ends_with(" -1"));
    assert!(checked.clone().count() > 15, "{printed}");
    let wrong = Vec::from_iter(checked.filter_map(|expected| {
        let site = expected.split(' ').next().unwrap();
        let [allocations, bytes, live] = sums.each_ref().map(|sums| sums.of(site));
        let seen = format!("{site} {allocations} {bytes} {live}");
        (seen != expected).then(|| format!("{expected} is recorded as {seen}"))
    }));
    assert!(wrong.is_empty(), "{what}:\n{}", wrong.join("\n"));
    trace.complete_report();
}

fn check(parts: &[(&str, Build)]) {
    let dir = Scratch::new();
    let Some(app) = link(&dir, parts) else { return };
    let (program, trace) = dir.record(&[&app]).finish();
    compare(&program.success().stdout, &trace, "run");
    let (program, trace) = dir.record(&[&app]).option("sample", "1").finish();
    compare(&program.success().stdout, &trace, "sampled");

    let mut program = Running::spawn(&mut dir.command(&[&app, "wait"]));
    program.line(1);
    let Attached { collector, trace, .. } = Attached::to(&dir, program.pid(), &[]);
    program.send("");
    let printed = program.finish().success().stdout;
    collector.finish().success();
    compare(&printed, &trace, "attached");
}

macro_rules! tests {
    ($($name:ident: $($file:literal $build:ident),+;)*) => {$(
        #[test]
        fn $name() {
            check(&[$(($file, Build::$build)),+]);
        }
    )*};
}

tests! {
    jemalloc_shared: "jemalloc.c" JemallocShared;
    jemalloc_static: "jemalloc.c" JemallocStatic;
    mimalloc2_shared: "mimalloc.c" Mimalloc2Shared;
    mimalloc2_static: "mimalloc.c" Mimalloc2Static;
    mimalloc3_shared: "mimalloc.c" Mimalloc3Shared;
    mimalloc3_static: "mimalloc.c" Mimalloc3Static;
    tcmalloc_shared: "tcmalloc.cpp" TcmallocShared;
    tcmalloc_static: "tcmalloc.cpp" TcmallocStatic;
    two_beside_glibc: "jemalloc.c" JemallocCrate, "mimalloc.c" MimallocCrate;
    one_linked_in_beside_a_shared_one: "jemalloc.c" JemallocCrate, "tcmalloc.cpp" TcmallocShared;
}
