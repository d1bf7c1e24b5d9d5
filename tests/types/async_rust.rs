//! Tasks, futures and channels, in the programs of `scenarios/orders`.

use std::sync::Mutex;

use super::{Seen, attach, snapshot};
use crate::support::{Scratch, Trace, assert_has, list, run, source_path};

/// Builds one of the programs. The dependencies are built once, and without optimisation.
fn build(dir: &Scratch, name: &str, level: &str) -> String {
    static TARGET: Mutex<()> = Mutex::new(());
    let _alone = TARGET.lock();
    let target = source_path("../target/orders");
    dir.run(&["cp", "-r", &source_path("scenarios/orders"), "crate"]).success();
    std::fs::rename(dir.join("crate/manifest.toml"), dir.join("crate/Cargo.toml")).unwrap();
    let mut cargo = dir.command(&["cargo", "rustc", "--locked", "--quiet", "--bin", name]);
    cargo.args(["--manifest-path", "crate/Cargo.toml"]);
    run(cargo.args(["--target-dir", &target, "--", &format!("-Copt-level={level}")])).success();
    std::fs::copy(format!("{target}/debug/{name}"), dir.join(name)).unwrap();
    dir.join(name)
}

/// The tasks of a function, and the bytes that they hold.
fn tasks(trace: &Trace, function: &str) -> (u64, u64) {
    let found = trace.json("retainers", &["--at", "peak", "--top", "100"]);
    let mut holders = list(&found["holders"]).iter();
    let holder = holders.find(|it| it["kind"] == "task" && it["name"] == function);
    let holder = holder.unwrap_or_else(|| panic!("no {function} in {found:#}"));
    (holder["tasks"].as_u64().unwrap(), holder["retained_bytes"].as_u64().unwrap())
}

#[test]
fn a_tokio_service_reads_as_its_own_lines_fields_and_tasks() {
    let dir = Scratch::new();
    let app = build(&dir, "orders", "2");
    let (process, trace) = dir.record(&[&app]).flag("graph").spawn();
    process.line(1);
    let summary = process.finish().success().stderr;
    let first = summary.lines().find(|line| line.contains("main.rs:")).unwrap();
    assert_has(first, &["remember", "main.rs:68"]);
    let lines = ["AppState.cache -> JsonEntry.doc", "322 watch_order tasks hold 1.3 MiB"];
    assert_has(&summary, &lines);
    assert_has(&summary, &["audit_writer.rx -> AuditEvent.body"]);

    let cache = summary.lines().find(|line| line.contains("JsonEntry.doc")).unwrap();
    assert!(cache.contains("99%") || !cache.contains('%'), "{cache}");
    let paths = trace.read("retainers", &["watch_order"]).success().stdout;
    assert_has(
        &paths,
        &["held by 322 watch_order tasks", "task watch_order -> watch_order.scratch"],
    );

    for trace in [trace, attach(&dir, &app)] {
        let types =
            [("orders::JsonEntry", 1288), ("watch_order task", 322), ("orders::AppState", 1)];
        let seen = Seen::of(&trace);
        seen.assert(&types, &["AppState.sessions", "AppState.waiters", "audit_writer.rx"]);
        assert_eq!([seen.fields["watch_order.scratch"], seen.fields["JsonEntry.doc"]], [322, 1288]);
        let (count, bytes) = tasks(&trace, "watch_order");
        assert!(count == 322 && (322 * 4096..322 * 4608).contains(&bytes), "{count}, {bytes}");
    }
}

#[test]
fn futures_channels_and_erased_types_are_followed() {
    for level in ["0", "2"] {
        let dir = Scratch::new();
        let trace = snapshot(&dir, &build(&dir, "shapes", level));
        let seen = Seen::of(&trace);
        let items = Vec::from_iter((0..10).map(|kind| format!("shapes::Item<{kind}>")));
        let counts = items.iter().map(|name| &**name).zip([20, 20, 20, 20, 40, 20, 20, 20, 20, 20]);
        let fields = ["inner.upload", "boxed.argument", "fill.captured", "Message.Upload"];
        seen.assert(&Vec::from_iter(counts), &fields);
        let types = [("finished done task", 20), ("shapes::Aligned", 20), ("shapes::Lost", 1)];
        seen.assert(&types, &["Failure.0", "Lost.by_name", "on_smol.argument"]);
        for function in ["outer", "boxed", "fill:80", "on_smol"] {
            let (count, bytes) = tasks(&trace, function);
            assert!(count == 20 && bytes > 20 * 320, "{function}: {count}, {bytes}");
        }
        // The channels keep pointers to the messages that were read, and don't hold those.
        assert_eq!(
            [seen.firm_into["shapes::Item<4>"], seen.firm_into["shapes::Item<6>"]],
            [40, 20]
        );
    }
}
