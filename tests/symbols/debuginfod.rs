use super::*;
use crate::support::{
    MockServer, Recording, Running, Start, binary, fetch, free_port, have, run, send_signal,
    wait_until,
};

fn asking<'a>(dir: &'a Scratch, app: &str, urls: &str) -> Recording<'a> {
    dir.record(&[app]).env("DEBUGINFOD_URLS", urls).env("DEBUGINFOD_CACHE_PATH", &dir.join("cache"))
}

#[test]
fn debians_server_gives_debug_files_and_what_dwz_moved_out() {
    if !have("debuginfod") || !have("dwz") {
        return;
    }
    let dir = Scratch::new();
    let app = with_dwz(&dir, "/nowhere/common.debug", &[]);
    strip(&dir, &app);
    let unnamed = dir.record(&[&app]).output("unnamed.htr").trace();
    let port = free_port().to_string();
    let arguments = ["debuginfod", "-F", "-d", ":memory:", "-c", "1", "-p", &port, "vault"];
    let loopback = dir.compile("programs/loopback_only.c", &["-shared", "-fPIC"]);
    let server = Running::spawn(dir.command(&arguments).env("LD_PRELOAD", loopback));
    let url = format!("http://127.0.0.1:{port}");
    for file in [&app, "vault/common.debug"] {
        let url = format!("{url}/buildid/{}/debuginfo", build_id(&dir, file));
        wait_until("the server's index", || fetch(&url).is_some_and(|it| it.0 == 200));
    }
    assert_places(&asking(&dir, &app, &format!("{url}/")).trace(), &CPP_PLACES);

    let mut later = dir.command(&[&binary(), "symbolize", &unnamed.path]);
    run(later.env("DEBUGINFOD_URLS", &url).env("DEBUGINFOD_CACHE_PATH", "/proc/none")).success();
    assert_places(&unnamed, &CPP_PLACES);

    drop(server);
    assert!(Path::new(&dir.join(&format!("cache/{}/debuginfo", build_id(&dir, &app)))).is_file());
    assert_places(&asking(&dir, &app, &url).trace(), &CPP_PLACES);
}

#[test]
fn a_useless_server_is_named_and_the_next_one_asked() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let right = fs::read(debug).unwrap();
    let good = MockServer::start(move |_| Some((200, right.clone())));
    for (bad, cause) in [
        (MockServer::start(|_| Some((200, b"<html>".into()))), "it sent another file"),
        (MockServer::start(|_| Some((500, Vec::new()))), "status 500"),
        (MockServer::start(|_| None), "did not answer in time"),
    ] {
        _ = fs::remove_dir_all(dir.join("cache"));
        let recording = asking(&dir, &app, &format!("{} {}", bad.url, good.url));
        let trace = recording.env("DEBUGINFOD_TIMEOUT", "3").trace();
        assert_lines(&trace);
        let warnings = trace.complete_report()["warnings"].to_string();
        assert!(warnings.contains(cause), "{warnings}");
    }

    fs::remove_dir_all(dir.join("cache")).unwrap();
    let trace = asking(&dir, &app, &good.url).env("DEBUGINFOD_MAXSIZE", "100").trace();
    assert_no_names(&trace);
    assert!(trace.report(&[])["warnings"].to_string().contains("raise DEBUGINFOD_MAXSIZE"));
}

#[test]
fn words_on_signatures_are_no_servers() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let file = fs::read(debug).unwrap();
    let server = MockServer::start(move |_| Some((200, file.clone())));
    for _ in 0..2 {
        let trace = asking(&dir, &app, &format!("ima:enforcing {} ima:ignore", server.url)).trace();
        assert_lines(&trace);
        assert!(!trace.report(&[])["warnings"].to_string().contains("DEBUGINFOD_URLS"));
    }
    let id = build_id(&dir, &app);
    assert_eq!(server.requests().iter().filter(|it| format!("{it:?}").contains(&id)).count(), 1);
    // Others would take it for checked.
    assert!(!Path::new(&dir.join(&format!("cache/{id}/debuginfo"))).exists());
}

#[test]
fn a_program_with_its_own_lines_asks_nobody() {
    let (dir, server) = (Scratch::new(), MockServer::start(|_| Some((404, Vec::new()))));
    assert_lines(&asking(&dir, &dir.compile("programs/three_phases.c", &[]), &server.url).trace());
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn a_signal_ends_the_wait_for_a_download_and_leaves_a_whole_trace() {
    let (dir, server) = (Scratch::new(), MockServer::start(|_| None));
    let (app, _) = stripped(&dir, &[]);
    let recording = asking(&dir, &app, &server.url).env("DEBUGINFOD_TIMEOUT", "0");
    let (running, trace) = recording.start(Start::Preload).spawn();
    running.finish().success();
    wait_until("the request", || !server.requests().is_empty());
    send_signal(trace.collector_pid(), libc::SIGTERM);
    trace.wait_until_closed();
    assert!(trace.report(&[])["warnings"].to_string().contains("the download was stopped"));
    assert_eq!(trace.sums("allocations").total(), 10_150);
    assert_eq!(fs::read_dir(dir.join("cache")).unwrap().count(), 0);
}
