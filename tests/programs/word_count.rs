//! Counts words on two threads, and leaks 100 blocks of 1,000 bytes.

use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn count_words(lines: usize) -> usize {
    let mut counts = BTreeMap::new();
    for line in 0..lines {
        for word in format!("word{} word{}", line % 7, line % 100).split(' ') {
            *counts.entry(word.to_owned()).or_insert(0) += 1;
        }
    }
    counts.len()
}

#[inline(never)]
fn forget_buffer() {
    black_box(vec![1u8; 1000].leak());
}

fn main() {
    let worker = std::thread::Builder::new().name("counter".into()).spawn(|| count_words(2000));
    (0..100).for_each(|_| forget_buffer());
    println!("{}", count_words(2000) + worker.unwrap().join().unwrap());
}
