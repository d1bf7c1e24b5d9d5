//! The holder that is named is the one that the program's source says.

use serde_json::Value;

use crate::support::{Running, Scratch, Trace, assert_has, binary, list, wait_until};

fn holder<'a>(found: &'a Value, name: &str) -> &'a Value {
    let named = list(&found["holders"]).iter().find(|it| it["name"] == name);
    named.unwrap_or_else(|| panic!("no {name} in {found:#}"))
}

#[test]
fn padding_and_spare_capacity_hold_only_what_nothing_else_does() {
    let dir = Scratch::new();
    let app = dir.compile("programs/leftovers.rs", &[]);
    let (process, trace) = dir.record(&[&app]).flag("graph").spawn();
    process.line(1);
    let pid = trace.collector_pid().to_string();
    dir.heaptrace(&["snapshot", &pid, "--graph", "--name", "full"]).success();
    process.finish().success();

    let found = trace.json("retainers", &["--at", "full"]);
    let main = holder(&found, "leftovers::main");
    assert!(main["retained_bytes"].as_u64().unwrap() > 256 * 4096, "{found:#}");
    assert_eq!(main["paths"][0]["doubtful"], false);
    assert_eq!(holder(&found, "leftovers::PADDED")["retained_count"], 1);
    assert_eq!(holder(&found, "leftovers::EMPTIED")["retained_count"], 1);
    let forgotten = &holder(&found, "leftovers::FORGOTTEN")["paths"][0];
    assert_eq!((&forgotten["live_bytes"], &forgotten["doubtful"]), (&7777.into(), &true.into()));
    assert_eq!(found["leaked_bytes"], 0);
    let site = forgotten["sites"][0].to_string();
    let text = trace.read("retainers", &[&site, "--at", "full"]).success().stdout;
    assert_has(&text, &["(doubtful)", "may be a leak"]);
}

#[test]
fn the_tail_of_a_string_and_a_free_list_hold_nothing_of_anothers() {
    for flag in ["-g", "-g0"] {
        let dir = Scratch::new();
        let app = dir.compile("programs/leftovers.c", &[flag]);
        let service = Running::spawn(&mut dir.command(&[&app]));
        service.line(1);
        let (pid, trace) = (service.pid().to_string(), Trace::at(&dir.join("trace.htr")));
        let words = [&binary(), "attach", &pid, "--graph", "-o", &trace.path];
        let attach = Running::spawn(&mut dir.command(&words));
        wait_until("the attach", || attach.stderr().contains("attached to"));
        dir.heaptrace(&["detach", &pid]).success();
        attach.finish().success();
        service.finish().success();

        let found = trace.json("retainers", &[]);
        let entry = holder(&found, "g_entry");
        assert_eq!(entry["retained_count"], 204, "{found:#}");
        assert_eq!(entry["paths"][0]["live_count"], 200, "{found:#}");
        let path = entry["paths"][0]["path"].as_str().unwrap();
        assert_has(
            path,
            &[if flag == "-g" { "g_entry -> entry.value -> " } else { "+8" }, "(x99)"],
        );
        assert_eq!(holder(&found, "g_free_cursors")["retained_count"], 1);
        let tags = &holder(&found, "g_tags")["paths"][0];
        assert_eq!((&tags["live_count"], &tags["doubtful"]), (&50.into(), &false.into()));
    }
}
