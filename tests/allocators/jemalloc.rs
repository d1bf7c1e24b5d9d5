//! The walk of jemalloc's heap, which finds the blocks that are older than an attach.

use heaptrace_collector::trace::Amount;

use crate::attach::Attached;
use crate::graphs::{Taken, snapshot, sum};
use crate::support::{Build, Running, Scratch, assert_has, have, server, wait_until};

/// Attaches to `jemalloc_older.c`, and compares the graph with what that program knows.
fn check_older_blocks(dir: &Scratch, app: &str, options: &str) {
    let mut program = Running::spawn(dir.command(&[app]).env("MALLOC_CONF", options));
    program.line(1);
    let attached = Attached::to(dir, program.pid(), &[]);
    let known = Vec::from_iter(program.ask("").split(' ').map(|it| it.parse::<u64>().unwrap()));
    let taken = snapshot(dir, &program.pid().to_string(), &attached.trace);
    let allocated: u64 = program.ask("").parse().unwrap();
    attached.detach();
    program.finish().success();

    assert_eq!(taken.info.blind_spots, [], "{app} {options}");
    let (kept, leaked) = (taken.reached_from("g_lists"), sum(taken.unreachable()));
    assert_eq!([kept.count, kept.bytes, leaked.count, leaked.bytes], known[..], "{app} {options}");
    // The profiler's records count as blocks. Beside glibc's allocator, that has a few too.
    if !options.contains("prof:true") && !app.ends_with("Crate") {
        assert_eq!(taken.info.live.bytes, allocated, "{app} {options}");
    }
}

#[test]
fn older_blocks_are_exactly_those_that_jemalloc_counts() {
    let (dir, source) = (Scratch::new(), "programs/jemalloc_older.c");
    let Some(app) = dir.compile_with(Build::JemallocShared, source, &["-pthread"]) else { return };
    for options in [
        "",
        "cache_oblivious:false,tcache_max:1024,retain:false",
        "prof:true,lg_prof_sample:16,background_thread:true",
    ] {
        check_older_blocks(&dir, &app, options);
    }
}

#[test]
fn older_blocks_are_found_where_jemalloc_is_linked_in() {
    let dir = Scratch::new();
    for build in [Build::JemallocStatic, Build::JemallocCrate] {
        let app = dir.compile_with(build, "programs/jemalloc_older.c", &["-pthread"]);
        app.inspect(|app| check_older_blocks(&dir, app, ""));
    }
}

#[test]
fn older_blocks_get_their_types_and_holders() {
    let dir = Scratch::new();
    let app = dir.compile_with(Build::JemallocShared, "programs/jemalloc_server.cpp", &[]);
    let Some(app) = app else { return };
    let program = Running::spawn(&mut dir.command(&[&app]));
    program.line(1);
    let trace = Attached::to(&dir, program.pid(), &["--graph"]).detach();
    let holder = &trace.json("retainers", &[])["holders"][0];
    assert_eq!((&holder["name"], &holder["retained_count"]), (&"g_server".into(), &10_001.into()));
    let text = trace.read("retainers", &[]).success().stdout;
    assert_has(&text, &["Server.sessions -> 5,000 std::_Rb_tree_node", "value -> 5,000 char[]"]);
}

#[test]
fn the_keys_of_a_redis_that_has_already_grown_are_held_by_its_server() {
    if have("redis-server") && have("redis-cli") {
        check_redis("redis-server");
        // Its bundled jemalloc has a quantum of 8 bytes.
        server("redis-server").inspect(|path| check_redis(path));
    }
}

fn check_redis(path: &str) {
    let dir = Scratch::new();
    let server = [path, "--port", "0", "--unixsocket", "socket", "--save", ""];
    let program = Running::spawn(&mut dir.command(&server));
    let ask = |words: &[&str]| dir.run(&[&["redis-cli", "-s", "socket"], words].concat()).stdout;
    wait_until("redis to listen", || ask(&["ping"]).contains("PONG"));
    // With its header, each value fills a block of 1 KiB.
    ask(&["eval", "for i = 1, 20000 do redis.call('set', i, string.rep('x', 1018)) end", "0"]);
    let trace = Attached::to(&dir, program.pid(), &["--graph"]).detach();
    ask(&["shutdown", "nosave"]);
    program.finish().success();

    let holder = &trace.json("retainers", &[])["holders"][0];
    // Its clients for scripts point to the databases too.
    assert_eq!(holder["name"].as_str().unwrap().split(' ').next(), Some("server"));
    // A key is an entry, a name, an object and a value.
    let [count, bytes] =
        ["retained_count", "retained_bytes"].map(|it| holder[it].as_u64().unwrap());
    assert!((80_000..90_000).contains(&count), "{holder}");
    assert!((20_000 * 1072..20_000 * 1200).contains(&bytes), "{holder}");
    assert_eq!(trace.json("leaks", &[])["conclusive"], true);
}

/// `jemalloc_states.c` in this state, and its first line.
fn start(dir: &Scratch, state: &str) -> Option<(Running, String)> {
    let app =
        dir.compile_with(Build::JemallocShared, "programs/jemalloc_states.c", &["-pthread"])?;
    let program = Running::spawn(&mut dir.command(&[&app, state]));
    let line = program.line(1);
    Some((program, line))
}

#[track_caller]
fn assert_no_leak(taken: &Taken) {
    assert_eq!(taken.info.blind_spots, []);
    assert_eq!(sum(taken.unreachable()), Amount::default());
}

#[test]
fn threads_that_are_stopped_inside_jemalloc_leak_nothing() {
    let dir = Scratch::new();
    let Some((program, _)) = start(&dir, "busy") else { return };
    let attached = Attached::to(&dir, program.pid(), &[]);
    for _ in 0..2 {
        let taken = snapshot(&dir, &program.pid().to_string(), &attached.trace);
        assert_no_leak(&taken);
        assert!(taken.reached_from("g_slots").count >= 6000);
    }
}

#[test]
fn the_tcaches_that_a_fork_has_left_behind_hold_no_blocks() {
    let dir = Scratch::new();
    let Some((program, child)) = start(&dir, "forked") else { return };
    let attached = Attached::to(&dir, child.parse().unwrap(), &[]);
    let taken = snapshot(&dir, &child, &attached.trace);
    attached.detach();
    program.finish().success();
    assert_no_leak(&taken);
    assert_eq!(taken.reached_from("g_slots").count, 6000);
    assert!(taken.info.live.count < 6050, "{:?}", taken.info);
}

#[test]
fn the_resident_split_tells_jemallocs_memory_from_the_programs_mappings() {
    let dir = Scratch::new();
    let Some((program, _)) = start(&dir, "mapped") else { return };
    let trace = Attached::to(&dir, program.pid(), &[]).detach();
    let split = &trace.report(&["--resident"])["resident"];
    let mebibytes = |key: &str| split[key].as_u64().unwrap() >> 20;
    assert!((32..35).contains(&mebibytes("mapped_bytes")), "{split}");
    // Huge pages may add to the ends of blocks and to the metadata.
    assert!((48..72).contains(&mebibytes("allocator_free_bytes")), "{split}");
}

#[test]
fn damaged_metadata_is_reported_and_breaks_nothing() {
    let dir = Scratch::new();
    let Some((mut program, _)) = start(&dir, "damaged") else { return };
    let attached = Attached::to(&dir, program.pid(), &[]);
    for _ in 0..5 {
        program.ask("");
        let taken = snapshot(&dir, &program.pid().to_string(), &attached.trace);
        assert!(!taken.info.proves_leaks());
        assert!(taken.info.blind_spots[0].text.contains("jemalloc"), "{:?}", taken.info);
    }
}
