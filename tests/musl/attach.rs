//! Attaching and detaching.

use heaptrace_collector::trace::Amount;

use super::{built, compile_as};
use crate::attach::{Attached, order, ready};
use crate::graphs::{graphs, sum};
use crate::support::{Running, send_signal};

/// musl lacks this flag of `dlopen`.
const FLAGS: [&str; 1] = ["-DRTLD_DEEPBIND=0"];
const PLUGIN: [&str; 3] = ["-DPLUGIN", "-shared", "-fPIC"];

#[test]
fn counts_are_exact_and_the_hooks_are_taken_out() {
    let Some(dir) = built("programs/obedient.c", &FLAGS) else { return };
    compile_as(&dir, "plugin.so", "programs/obedient.c", &PLUGIN);
    let mut program = ready(&mut dir.command(&[&dir.join("app")]));
    for (first, constructed) in [("load ./plugin.so", 1), ("retire", 0)] {
        let attached = Attached::to(&dir, program.pid(), &[]);
        order(&mut program, &[first, "keep 30", "drop", "churn 70", "fork", "exec", "system"]);
        let trace = attached.detach();
        trace.complete_report();
        let made = trace.sums("allocations");
        let sites = ["kept", "freed", "in_child", "in_program", "in_constructor"];
        assert_eq!(sites.map(|it| made.of(it)), [30, 70, 1, 2, constructed]);
        assert!(made.through("kept").all(|it| it.0.iter().any(|it| it == "serve")), "{made:?}");
        order(&mut program, &["pristine", "churn 1"]);
    }
}

#[test]
fn sampling_works_after_an_attach() {
    let Some(dir) = built("programs/obedient.c", &FLAGS) else { return };
    let mut program = ready(&mut dir.command(&[&dir.join("app")]));
    let attached = Attached::to(&dir, program.pid(), &["--sample=4K"]);
    order(&mut program, &["keep 100000"]);
    // About 2,500 samples, so six standard deviations are 12%.
    assert!(attached.detach().sums("allocations").of("kept").abs_diff(100_000) < 12_000);
}

#[test]
fn older_blocks_are_found_with_their_exact_sizes() {
    let Some(dir) = built("programs/graph_list.c", &["-D__GLIBC_MINOR__=0"]) else { return };
    let mut program = Running::spawn(&mut dir.command(&["./app", "1000"]));
    program.line(1);
    let attached = Attached::to(&dir, program.pid(), &["--graph"]);
    program.ask("500");
    let last = graphs(&attached.detach()).pop().unwrap();
    program.finish().success();
    assert_eq!(last.info.blind_spots, []);
    assert_eq!(last.reached_from("g_list"), Amount { count: 3001, bytes: 24 + 1500 * (24 + 104) });
    assert_eq!(last.reached_from("g_large"), Amount { count: 1, bytes: 4 << 20 });
    assert_eq!(sum(last.unreachable()), Amount { count: 10, bytes: 10_000 });
}

#[test]
fn a_busy_program_survives_cycles_and_kills() {
    let Some(dir) = built("programs/restless.c", &FLAGS) else { return };
    let plugin = compile_as(&dir, "plugin.so", "programs/restless.c", &PLUGIN);
    let mut program = ready(&mut dir.command(&["./app", &plugin]));
    for cycle in 0..4 {
        let attached = Attached::to(&dir, program.pid(), &["--no-children"]);
        order(&mut program, &["go"]);
        if cycle == 1 {
            send_signal(attached.collector.pid(), libc::SIGKILL);
            attached.collector.finish().exits(128 + libc::SIGKILL);
        } else {
            assert!(attached.detach().sums("allocations").of("allocate") > 0);
        }
        order(&mut program, &["go"]);
    }
    program.finish().success();
}

/// The library starts while other threads are in `dlopen`, which happens once in each process.
#[test]
fn programs_that_keep_loading_survive_their_first_attach() {
    let Some(dir) = built("programs/restless.c", &FLAGS) else { return };
    let plugin = compile_as(&dir, "plugin.so", "programs/restless.c", &PLUGIN);
    for _ in 0..5 {
        let mut program = ready(&mut dir.command(&["./app", &plugin]));
        let pid = program.pid().to_string();
        dir.heaptrace(&["attach", &pid, "-q", "--no-children", "--duration", "10ms"]).success();
        order(&mut program, &["go"]);
        program.finish().success();
    }
}
