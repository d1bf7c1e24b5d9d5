//! The words that a process has left with the kernel's epoll sets. One may be the only pointer to
//! a connection.

use std::fs;
use std::path::Path;

/// Only so many descriptors are looked at, the lowest first. Epoll sets are made early.
const MOST_DESCRIPTORS: usize = 4096;

pub fn registered_words(tid: u32) -> Vec<u64> {
    let descriptors = fs::read_dir(format!("/proc/{tid}/fd")).into_iter().flatten();
    let sets = descriptors.take(MOST_DESCRIPTORS).filter_map(|entry| {
        let entry = entry.ok()?;
        (fs::read_link(entry.path()).ok()? == Path::new("anon_inode:[eventpoll]")).then_some(())?;
        fs::read_to_string(format!("/proc/{tid}/fdinfo/{}", entry.file_name().display())).ok()
    });
    let word = |line: &str| {
        u64::from_str_radix(line.split_once(" data:")?.1.split_whitespace().next()?, 16).ok()
    };
    sets.flat_map(|set| set.lines().filter_map(word).collect::<Vec<_>>()).collect()
}
