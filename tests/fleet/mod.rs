//! `--listen` and `--push`, on `line_service.c`.

mod listen;
mod push;

use crate::support::{Scratch, Start, wait_until};

/// The bytes of one `add_entry`, which makes two blocks.
const ENTRY: u64 = 16 + 4096;

fn service(dir: &Scratch) -> String {
    dir.compile("scenarios/line_service.c", &[])
}

#[test]
fn a_bad_option_gets_one_line_that_repeats_no_secret() {
    let dir = Scratch::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let older = include_bytes!("../traces/1.htr");
    let (url, old) = (format!("http://{address}"), dir.write("trace.htr", older));
    for (options, cause) in [
        (&[("listen", "everywhere")][..], "expected PORT or HOST:PORT"),
        (&[("listen", &address)], "can't listen on"),
        (&[("push", &format!("ftp://me:secret@{address}"))], "needs a URL"),
        (&[("push", &url), ("push-header", "Bearer secret")], "needs 'NAME: VALUE'"),
        (&[("push", &url), ("push-header", "@missing")], "can't read headers from missing"),
        (&[("push", &url), ("push-label", "a={b}")], "needs NAME=VALUE"),
        (&[("push", &url), ("push-every", "10ms")], "from 1s to 24h"),
        (&[("push-label", "a=b")], "need --push"),
    ] {
        // A preloaded program runs on, untraced.
        for (start, status, output) in [(Start::Run, 125, ""), (Start::Preload, 0, "ran\n")] {
            let recording = dir.record(&["echo", "ran"]).start(start);
            let recording =
                options.iter().fold(recording, |it, (name, value)| it.option(name, value));
            let finished = recording.finish().0.exits(status);
            let error = &finished.stderr;
            assert!(error.contains(cause) && error.lines().count() == 1, "{error}");
            assert!(!error.contains("secret") && finished.stdout == output, "{finished:?}");
        }
    }
    assert_eq!(std::fs::read(old).unwrap(), older);
}

#[test]
fn without_the_options_there_is_no_network_socket_and_no_thread() {
    let dir = Scratch::new();
    let app = service(&dir);
    for listens in [false, true] {
        let recording = dir.record(&[&app]);
        let (running, trace) =
            if listens { recording.option("listen", "0") } else { recording }.spawn();
        running.line(1);
        let collector = format!("/proc/{}", trace.collector_pid());
        let sockets = dir.run(&["ls", "-l", &format!("{collector}/fd")]).stdout;
        let tables = dir.run(&["cat", "/proc/net/tcp", "/proc/net/tcp6", "/proc/net/udp"]).stdout;
        let mut inodes = tables.lines().filter_map(|line| line.split_whitespace().nth(9));
        assert_eq!(inodes.any(|inode| sockets.contains(&format!("socket:[{inode}]"))), listens);
        let threads = || dir.run(&["sh", "-c", &format!("cat {collector}/task/*/comm")]).stdout;
        wait_until("the threads' names", || threads().contains("totals") == listens);
    }
}
