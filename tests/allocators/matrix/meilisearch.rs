//! Stock meilisearch, a Rust server with mimalloc 2.1.2 linked in, while it indexes.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use super::assert_first_screen_names;
use crate::attach::Attached;
use crate::graphs::snapshot;
use crate::support::{
    Running, Scratch, children, fetch, free_port, proc_file, server, wait_for, wait_until,
};

struct Server {
    url: String,
    command: Vec<String>,
}

impl Server {
    fn new() -> Option<Self> {
        let address = format!("127.0.0.1:{}", free_port());
        let options = ["--no-analytics", "--http-addr", &address, "--max-indexing-memory", "100Mb"];
        let command = [server("meilisearch")?].into_iter().chain(options.map(String::from));
        Some(Self { url: format!("http://{address}"), command: command.collect() })
    }

    fn words(&self) -> Vec<&str> {
        self.command.iter().map(String::as_str).collect()
    }

    fn wait_until_ready(&self) {
        wait_for("meilisearch", || fetch(&format!("{}/health", self.url)));
    }

    fn index(&self) {
        let text =
            |id: u32| Vec::from_iter((1..9).map(|it| format!("w{}", id * it % 997))).join(" ");
        let documents = Value::from_iter((0..1000).map(|id| json!({"id": id, "text": text(id)})));
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = agent.post(format!("{}/indexes/books/documents", self.url));
        request.content_type("application/json").send(documents.to_string()).unwrap();
        wait_until("the index", || {
            let task = fetch(&format!("{}/tasks/0", self.url)).unwrap().1;
            let status = &serde_json::from_slice::<Value>(&task).unwrap()["status"];
            assert_ne!(status, "failed");
            status == "succeeded"
        });
    }
}

/// mimalloc's own count of the blocks in use. A release build prints no such statistic, so this adds
/// up the counters of its pages. The offsets are those of version 2.1.2.
struct Pages {
    memory: File,
    segments: BTreeSet<u64>,
    count: u64,
    bytes: u64,
}

impl Pages {
    const SEGMENT: u64 = 32 << 20;

    fn of(pid: u32) -> Self {
        let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
        let mut pages = Self { memory, segments: BTreeSet::new(), count: 0, bytes: 0 };
        for line in proc_file(pid, "maps").lines().filter(|it| it.contains("rw-p 00000000 00:00")) {
            let mut ends = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap());
            let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
            for segment in (start.next_multiple_of(Self::SEGMENT)..end).step_by(Self::SEGMENT as _)
            {
                // Its size, in bytes and in slices of 64 KiB.
                let size = pages.word(segment + 32);
                if size >= Self::SEGMENT && size >> 16 == pages.word(segment + 224) {
                    pages.segments.insert(segment);
                }
            }
        }
        let mut heaps = BTreeSet::new();
        pages.segments.clone().into_iter().for_each(|it| pages.add_segment(it, &mut heaps));
        for heap in heaps.into_iter().filter(|&heap| heap != 0) {
            // Blocks of full pages that other threads have freed.
            pages.subtract_list(pages.word(heap + 2840));
        }
        pages
    }

    fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address).unwrap();
        u64::from_ne_bytes(bytes)
    }

    fn add_segment(&mut self, segment: u64, heaps: &mut BTreeSet<u64>) {
        let mut slice = self.word(segment + 232);
        while slice < self.word(segment + 248) {
            let page = segment + 264 + slice * 80;
            let (used, block_size) =
                (self.word(page + 24) as u32 as u64, self.word(page + 24) >> 32);
            if block_size > 1 {
                self.count += used;
                self.bytes += used * block_size;
                // Blocks that other threads have freed count as used until the owner collects them.
                self.subtract_list(self.word(page + 40) & !3);
                heaps.insert(self.word(page + 48));
            }
            slice += (self.word(page) as u32).max(1) as u64;
        }
    }

    fn subtract_list(&mut self, mut block: u64) {
        while block != 0 {
            let slice = (block & !(Self::SEGMENT - 1)) + 264 + ((block % Self::SEGMENT) >> 16) * 80;
            let page = slice - (self.word(slice) >> 32);
            self.count -= 1;
            self.bytes -= self.word(page + 24) >> 32;
            block = self.word(block);
        }
    }
}

#[test]
fn the_live_blocks_are_those_that_mimalloc_counts() {
    let (dir, Some(server)) = (Scratch::new(), Server::new()) else { return };
    let (running, trace) = dir.record(&server.words()).spawn();
    server.wait_until_ready();
    server.index();
    let pid = children(running.pid())[0];
    let (pages, nodes) = wait_for("a moment of rest", || {
        let before = Pages::of(pid);
        let nodes = snapshot(&dir, &pid.to_string(), &trace).graph.nodes;
        (Pages::of(pid).bytes == before.bytes).then_some((before, nodes))
    });
    // The others are glibc's, for the C libraries.
    let in_segments = nodes.iter().filter(|it| pages.segments.contains(&(it.address >> 25 << 25)));
    let (count, bytes): (_, u64) =
        (in_segments.clone().count() as u64, in_segments.map(|it| it.size).sum());
    assert!(count > 1000 && count.abs_diff(pages.count) <= 20, "{count} and {}", pages.count);
    assert!(bytes <= pages.bytes && pages.bytes < bytes * 5 / 4, "{bytes} and {}", pages.bytes);

    crate::support::send_signal(pid, libc::SIGTERM);
    running.finish();
    trace.complete_report();
    assert_first_screen_names(&trace, &[], &["milli::"]);
}

#[test]
fn an_attach_names_its_functions() {
    let (dir, Some(server)) = (Scratch::new(), Server::new()) else { return };
    let running = Running::spawn(&mut dir.command(&server.words()));
    server.wait_until_ready();
    let attached = Attached::to(&dir, running.pid(), &[]);
    server.index();
    let trace = attached.detach();
    assert!(trace.complete_report()["totals"]["allocations"].as_u64().unwrap() > 10_000);
    assert_first_screen_names(&trace, &[], &["milli::"]);
    server.wait_until_ready();
}
