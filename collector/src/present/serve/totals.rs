//! Shares the running totals between threads, without making the recording wait for their lock.
//!
//! The recording only queues its records, and whoever takes the lock first adds all that is queued.
//! So every answer is up to date. A thread takes the lock whenever records come, so the queue never
//! holds more than what arrives while one answer is made.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, MutexGuard};

use crate::analysis::{Corrections, RunningTotals};
use crate::trace::Record;

/// The recording's end of the queue.
pub struct RecordSender {
    records: Sender<Record>,
    wake_up: Sender<()>,
}

#[derive(Clone)]
pub struct SharedTotals {
    queued: Receiver<Record>,
    totals: Arc<Mutex<RunningTotals>>,
}

pub fn start(corrections: Corrections) -> io::Result<(RecordSender, SharedTotals)> {
    let (records, queued) = crossbeam_channel::unbounded();
    let (wake_up, wake_ups) = crossbeam_channel::bounded(1);
    let shared = SharedTotals { queued, totals: Arc::new(RunningTotals::new(corrections).into()) };
    let own = shared.clone();
    std::thread::Builder::new()
        .name("totals".into())
        .spawn(move || wake_ups.iter().for_each(|()| drop(own.lock())))?;
    Ok((RecordSender { records, wake_up }, shared))
}

impl RecordSender {
    pub fn send(&self, record: &Record) {
        if RunningTotals::wants(record) {
            _ = self.records.send(record.clone());
            _ = self.wake_up.try_send(());
        }
    }
}

impl SharedTotals {
    pub fn lock(&self) -> MutexGuard<'_, RunningTotals> {
        let mut totals = self.totals.lock();
        self.queued.try_iter().for_each(|record| totals.add(record));
        totals
    }
}
