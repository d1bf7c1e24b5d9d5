//! A lock-free ring with one producer and one consumer.
//!
//! Positions count words and never wrap. An event that starts near the end of the ring runs on
//! into the slack behind it, so that it is always one slice. Each side keeps its own position in
//! private memory, and stays inside the ring whatever the shared memory says.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64};

/// Keeps a value off the cache lines of its neighbours, also those prefetched in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct CacheLine<T>(pub T);

#[derive(Default)]
#[repr(C)]
pub struct Control {
    head: CacheLine<AtomicU64>,
    tail: CacheLine<AtomicU64>,
    /// A futex: 1 while the producer waits for room.
    pub waiting: CacheLine<AtomicU32>,
    /// How many events the producer has dropped.
    pub lost: CacheLine<AtomicU64>,
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub control: &'a Control,
    /// `capacity` words, then the slack.
    pub words: &'a [AtomicU64],
    /// A power of two.
    pub capacity: u64,
}

impl<'a> Ring<'a> {
    #[inline(always)]
    fn from(&self, position: u64) -> &'a [AtomicU64] {
        &self.words[(position & (self.capacity - 1)) as usize..]
    }
}

pub struct Producer<'a> {
    pub ring: Ring<'a>,
    head: u64,
    /// Writing up to here needs no look at the consumer's cache line.
    limit: u64,
}

impl<'a> Producer<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self { ring, head: 0, limit: 0 }
    }

    /// False also once in every quarter of the ring, so that the caller gets to [`Self::refresh`].
    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.head + words as u64 <= self.limit
    }

    /// Looks how far the consumer has come, and returns how many words it has yet to read.
    pub fn refresh(&mut self, words: usize) -> u64 {
        // Pairs with the store in `Consumer::release`.
        let tail = self.ring.control.tail.0.load(Acquire);
        let backlog = self.head.wrapping_sub(tail).min(self.ring.capacity);
        let stride = (self.ring.capacity / 4).max(words as u64);
        self.limit = self.head + (self.ring.capacity - backlog).min(stride);
        backlog
    }

    /// Lets `write` fill the next `words` words, and publishes them. There must be room.
    #[inline(always)]
    pub fn push(&mut self, words: usize, write: impl FnOnce(&[AtomicU64])) {
        write(&self.ring.from(self.head)[..words]);
        self.head += words as u64;
        // Pairs with the load in `Consumer::refresh`.
        self.ring.control.head.0.store(self.head, Release);
    }

    pub fn count_lost(&self) {
        let lost = &self.ring.control.lost.0;
        lost.store(lost.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// The ring holds something that no producer would write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

pub struct Consumer<'a> {
    pub ring: Ring<'a>,
    head: u64,
    tail: u64,
    released: u64,
}

impl<'a> Consumer<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self { ring, head: 0, tail: 0, released: 0 }
    }

    /// Makes what the producer has published since the last call readable.
    pub fn refresh(&mut self) -> Result<(), Corrupt> {
        // Pairs with the store in `Producer::push`.
        let head = self.ring.control.head.0.load(Acquire);
        let untouched = self.ring.control.tail.0.load(Relaxed) == self.released;
        if head < self.head || head - self.released > self.ring.capacity || !untouched {
            return Err(Corrupt);
        }
        self.head = head;
        Ok(())
    }

    /// How many words are readable.
    pub fn backlog(&self) -> u64 {
        self.head - self.tail
    }

    /// The readable words, as far as they are contiguous. The next event is whole in them.
    #[inline(always)]
    pub fn unread(&self) -> &'a [AtomicU64] {
        let words = self.ring.from(self.tail);
        &words[..words.len().min((self.head - self.tail) as usize)]
    }

    /// How many words remain before the ring wraps. An event that starts there is not in `unread`.
    #[inline(always)]
    pub fn before_wrap(&self) -> u64 {
        self.ring.capacity - (self.tail & (self.ring.capacity - 1))
    }

    /// Marks so many words as read.
    #[inline(always)]
    pub fn advance(&mut self, words: usize) {
        self.tail += words as u64;
    }

    /// How many words have been read but not yet given back.
    #[inline(always)]
    pub fn unreleased(&self) -> u64 {
        self.tail - self.released
    }

    /// Gives what has been read back to the producer.
    pub fn release(&mut self) {
        self.released = self.tail;
        // Pairs with the load in `Producer::refresh`.
        self.ring.control.tail.0.store(self.tail, Release);
    }
}
