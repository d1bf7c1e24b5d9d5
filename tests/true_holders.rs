//! The holder that is named is the one that the program's source says.

use serde_json::{Value, json};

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
    assert_eq!(holder(&found, "leftovers::SCRATCH")["retained_bytes"], 5555);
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
            &[if flag == "-g" { "g_entry -> entry.value -> " } else { "+8" }, "(x199)"],
        );
        assert_eq!(holder(&found, "g_free_cursors")["retained_count"], 1);
        let tags = &holder(&found, "g_tags")["paths"][0];
        assert_eq!((&tags["live_count"], &tags["doubtful"]), (&50.into(), &false.into()));
    }
}

#[test]
fn each_owner_of_shared_blocks_has_its_share_and_a_list_of_all_owns_only_the_rest() {
    for flag in ["-g", "-g0"] {
        let dir = Scratch::new();
        let app = dir.compile("programs/shared_store.c", &[flag, "-O0"]);
        let (finished, trace) = dir.record(&[&app]).flag("graph").finish();
        let found = trace.json("retainers", &[]);
        let site = holder(&found, "db")["paths"][0]["sites"][0].to_string();
        let owners = trace.json("retainers", &[&site])["owners"].take();
        let figures =
            |it| json!(["live_bytes", "freed_bytes", "only_lists"].map(|key| &owners[it][key]));
        let expected = json!([
            [400_000, 300_000, false],
            [140_000, 40_000, false],
            [60_000, 60_000, false],
            [440_000, 0, true]
        ]);
        assert_eq!(
            json!(Vec::from_iter((0..list(&owners).len()).map(figures))),
            expected,
            "{owners:#}"
        );
        assert_has(&finished.success().stderr, &["80%: db", "; dropping it frees 60%"]);
        if flag == "-g0" {
            continue;
        }
        let path = |index: usize| owners[index]["path"].as_str().unwrap();
        assert!(
            path(0)
                .starts_with("db.client -> client.queue -> queued.next (x199) -> queued.message")
        );
        assert!(path(1).starts_with("db.retained -> topic.left|right"), "{owners:#}");
        assert!(!path(0).contains("message.next") && !path(1).contains("message.next"));
        assert_eq!(
            [path(2), path(3)],
            ["db.store -> message.next (x19) -> message.payload", "db.store -> message.next (x19)"]
        );
        let text = trace.read("retainers", &[&site]).success().stdout;
        assert_has(&text, &["dropping it frees 39.1 KiB (8%)", "also by db.store"]);

        // The queue's nodes, and the 150 messages with their payloads that nothing else owns.
        let retained = 200 * 16 + 150 * (24 + 2000);
        let types = trace.json("report", &["--by", "type"])["types"].take();
        let by_type = list(&types).iter().find(|it| it["name"] == "queued").unwrap();
        let by_path = list(&holder(&found, "db")["paths"]).iter().find(|it| it["type"] == "queued");
        assert_eq!(
            [&by_type["retained_bytes"], &by_path.unwrap()["retained_bytes"]],
            [retained; 2]
        );
    }
}

#[test]
fn equal_workers_are_one_holder_and_a_diff_tells_its_fields_apart() {
    let [old, new] = [Scratch::new(), Scratch::new()];
    let app = old.compile("programs/equal_workers.c", &[]);
    let before = old.record(&[&app, "10"]).flag("graph").trace();
    let trace = new.record(&[&app, "110"]).flag("graph").trace();
    let found = trace.json("retainers", &[]);
    let state = holder(&found, "g_state");
    assert_eq!((list(&state["pids"]).len(), list(&state["paths"]).len()), (4, 7), "{found:#}");
    assert_eq!(state["retained_bytes"], 4 * 24 + 446 * 6000);
    let site = state["paths"][0]["sites"][0].to_string();
    let text = trace.read("retainers", &[&site]).success().stdout;
    assert_has(&text, &["(100%) held by global g_state, in 4 processes", "(x112)"]);

    let sides = ["diff", &before.path, &trace.path];
    let grown = new.heaptrace(&[&sides[..], &["--json"]].concat()).json()["holders"][0].take();
    assert_eq!((&grown["retained_bytes"], list(&grown["branches"]).len()), (&json!(2_400_000), 3));
    let fields =
        [("state.sessions", 1_200_000), ("state.requests", 800_000), ("state.log", 400_000)];
    for (branch, (field, bytes)) in list(&grown["branches"]).iter().zip(fields) {
        assert_has(branch["path"].as_str().unwrap(), &[field]);
        assert_eq!(branch["retained_bytes"], bytes);
    }
    assert_has(&new.heaptrace(&sides).success().stdout, &fields.map(|it| it.0));

    let text = new.heaptrace(&["diff", &trace.path, &trace.path]).success().stdout;
    assert_has(&text, &["not compared, as both moments are nearest to one graph"]);
    let plain = old.record(&[&app, "10"]).output("plain.htr").trace();
    let text = new.heaptrace(&["diff", &plain.path, &trace.path]).success().stdout;
    assert_has(&text, &["the old side has no heap graph"]);
}

#[test]
fn a_table_holds_its_members_though_a_cursor_on_one_is_nearer() {
    let dir = Scratch::new();
    let app = dir.compile("programs/page_cache.c", &["-O0"]);
    let found = dir.record(&[&app]).flag("graph").trace().json("retainers", &[]);
    let paths = Vec::from_iter(list(&found["holders"]).iter().flat_map(|it| list(&it["paths"])));
    let pages = paths.iter().find(|it| it["live_count"] == 200).expect("one path has all pages");
    let path = pages["path"].as_str().unwrap();
    assert!(path.starts_with("g_db -> ") && path.ends_with("[]"), "{found:#}");
    assert!(!found.to_string().contains("g_text -> "), "{found:#}");
    let pool = paths.iter().find(|it| it["live_bytes"] == 120).unwrap();
    assert!(pool["path"].as_str().unwrap().starts_with("g_db"), "{found:#}");
}
