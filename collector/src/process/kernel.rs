//! The words that a process has left with the kernel, to get them back later: the user data of epoll
//! sets, timers and io_urings. Such a word may be the only pointer to a connection's state.

use std::fs;

use super::maps::Mapping;
use super::memory::LiveMemory;
use super::procfs;

const RING: &str = "anon_inode:[io_uring]";
/// The offset at which a ring's requests are mapped, and how large they can be.
const REQUESTS: u64 = 0x1000_0000;
const MOST_REQUEST_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct KernelWords {
    pub of_epoll_sets: Vec<u64>,
    pub of_timers: Vec<u64>,
    /// Those of the latest requests, if any is in progress, and of the results that wait to be read.
    pub of_rings: Vec<u64>,
    /// An io_uring has requests in progress. The kernel does not show their words.
    pub has_hidden_words: bool,
}

impl KernelWords {
    /// `go_on` is called for each descriptor, and ends the search by returning false.
    pub fn of(tid: u32, mappings: &[Mapping], go_on: impl Fn() -> bool) -> Self {
        let mut words = Self::default();
        for number in procfs::numbered(&procfs::path(tid, "fd")).take_while(|_| go_on()) {
            let info = || procfs::read(tid, &format!("fdinfo/{number}")).unwrap_or_default();
            let target = fs::read_link(procfs::path(tid, &format!("fd/{number}")));
            match target.unwrap_or_default().to_str() {
                Some("anon_inode:[eventpoll]") => {
                    words.of_epoll_sets.extend(numbers(&info(), " data:", 16));
                }
                Some(RING) => words.add_ring(&info()),
                _ => {}
            }
        }
        let requests = mappings.iter().filter(|it| it.name == RING && it.file_offset == REQUESTS);
        for Mapping { range, .. } in requests.filter(|_| words.has_hidden_words) {
            let mut bytes = vec![0; (range.end - range.start).min(MOST_REQUEST_BYTES) as usize];
            _ = LiveMemory(tid).read_some(range.start, &mut bytes);
            words.of_rings.extend(bytes.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)));
        }
        let timers = procfs::read(tid, "timers").unwrap_or_default();
        for signal in timers.lines().filter(|line| line.starts_with("signal:")) {
            words.of_timers.extend(numbers(signal, "/", 16));
        }
        words
    }

    fn add_ring(&mut self, info: &str) {
        self.of_rings.extend(numbers(info, "user_data:", 10));
        let position = |name: &str| numbers(info, name, 10).next();
        let lacks_results =
            position("SqHead:").zip(position("CqTail:")).is_some_and(|it| it.0 > it.1);
        // A request may have many results. Those that wait for a descriptor are listed.
        self.has_hidden_words |= lacks_results || info.contains("  op=");
    }
}

/// The number after each `label`.
fn numbers<'a>(text: &'a str, label: &'a str, radix: u32) -> impl Iterator<Item = u64> {
    text.split(label).skip(1).filter_map(move |rest| {
        let digits = rest.trim_start().split(|it: char| !it.is_digit(radix)).next()?;
        u64::from_str_radix(digits, radix).ok()
    })
}
