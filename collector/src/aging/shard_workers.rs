//! Threads that update the table of live blocks for a recorder that is behind. Each applies the
//! changes at its own addresses, while the recorder adds up the last batch and reads the next.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::block::{Block, Change};
use super::shard::{BATCH, Shard, shard_of};

/// With more threads, the recorder's own part is the limit anyway.
const MOST: usize = 4;
/// How many changes make waking the threads worth while.
const WORKER_BATCH: usize = 1 << 13;

struct Job {
    shard: Shard,
    /// Which shard it is, and of how many.
    place: (usize, usize),
    changes: Arc<Vec<Change>>,
}

/// The shard, and the block that each of its changes found.
type Done = (Shard, Vec<Option<Block>>);

pub struct ShardWorkers {
    /// How many threads are yet to be started.
    unstarted: usize,
    threads: Vec<(Sender<Job>, Receiver<Done>)>,
    worker_batch: usize,
    /// How many changes a heap queues. Unless it is [`BATCH`], they go to the workers.
    pub(super) batch: usize,
}

impl ShardWorkers {
    pub(super) fn new(size: usize, batch: usize) -> Self {
        Self { unstarted: size, threads: Vec::new(), worker_batch: batch, batch: BATCH }
    }

    /// Leaves most cores to the program. With only two cores, a worker gains nothing.
    pub fn for_cores(cores: usize) -> Self {
        Self::new((cores / 3).min(MOST), WORKER_BATCH)
    }

    /// Says whether the recorder needs help from now on.
    pub fn set_needed(&mut self, needed: bool) {
        if needed && self.unstarted > 0 {
            self.threads =
                (0..std::mem::take(&mut self.unstarted)).map_while(|_| spawn()).collect();
        }
        self.batch = if needed && self.len() > 0 { self.worker_batch } else { BATCH };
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

fn spawn() -> Option<(Sender<Job>, Receiver<Done>)> {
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
