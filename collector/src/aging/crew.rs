//! Threads that take the table of live blocks off a recorder that is behind. Each applies the
//! changes at its own addresses, while the recorder adds up the last batch and reads the next.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::Block;
use super::shard::{BATCH, Change, Shard, shard_of};

/// With more, the recorder's own part is the limit anyway.
const MOST: usize = 4;
/// How many changes make waking the threads worth while.
const CREW_BATCH: usize = 1 << 13;

struct Job {
    shard: Shard,
    /// Which shard it is, and of how many.
    place: (usize, usize),
    changes: Arc<Vec<Change>>,
}

/// The shard, and the block that each of its changes found.
type Done = (Shard, Vec<Option<Block>>);

pub struct Crew {
    /// How many threads are yet to be started.
    unhired: usize,
    threads: Vec<(Sender<Job>, Receiver<Done>)>,
    crew_batch: usize,
    /// How many changes a heap queues. Unless it is [`BATCH`], they go to the crew.
    pub(super) batch: usize,
}

impl Default for Crew {
    fn default() -> Self {
        Self::new(0, CREW_BATCH)
    }
}

impl Crew {
    pub fn new(size: usize, batch: usize) -> Self {
        Self { unhired: size, threads: Vec::new(), crew_batch: batch, batch: BATCH }
    }

    /// It leaves most cores to the program. With only two it gains nothing.
    pub fn for_cores(cores: usize) -> Self {
        Self::new((cores / 3).min(MOST), CREW_BATCH)
    }

    /// Says whether the recorder needs help from now on.
    pub fn call(&mut self, needed: bool) {
        if needed && self.unhired > 0 {
            self.threads = (0..std::mem::take(&mut self.unhired)).map_while(|_| hire()).collect();
        }
        self.batch = if needed && self.len() > 0 { self.crew_batch } else { BATCH };
    }

    pub(super) fn len(&self) -> usize {
        self.threads.len()
    }

    pub(super) fn start(&self, shards: Vec<Shard>, changes: &Arc<Vec<Change>>) {
        for (index, ((jobs, _), shard)) in self.threads.iter().zip(shards).enumerate() {
            _ = jobs.send(Job { shard, place: (index, self.len()), changes: changes.clone() });
        }
    }

    pub(super) fn finish(&self) -> impl Iterator<Item = Done> {
        self.threads.iter().map(|(_, done)| done.recv().expect("a job is always answered"))
    }
}

fn hire() -> Option<(Sender<Job>, Receiver<Done>)> {
    let ((jobs, inbox), (outbox, done)) = (bounded::<Job>(1), bounded(1));
    let work = move || {
        let mut own = Vec::new();
        for Job { mut shard, place: (index, count), changes } in inbox {
            own.clear();
            own.extend(changes.iter().filter(|it| shard_of(it.address, count) == index));
            let mut found = Vec::with_capacity(own.len());
            own.chunks(BATCH).for_each(|batch| shard.apply(batch, &mut |_, old| found.push(old)));
            _ = outbox.send((shard, found));
        }
    };
    thread::Builder::new().name("blocks".into()).spawn(work).ok().map(|_| (jobs, done))
}
