//! Brings records to the digest without making the recording wait for its lock.
//!
//! Whoever takes the lock first adds all that is queued. So every answer is up to date, and the
//! queue never holds more than what arrives while one answer is made.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};

use super::digest::Digest;
use crate::trace::Record;

pub struct Feed {
    records: Sender<Record>,
    bell: Sender<()>,
    source: Source,
}

#[derive(Clone)]
pub struct Source {
    queued: Receiver<Record>,
    digest: Arc<Mutex<Digest>>,
}

impl Feed {
    pub fn start() -> io::Result<Self> {
        let (records, queued) = crossbeam_channel::unbounded();
        let (bell, rings) = crossbeam_channel::bounded(1);
        let source = Source { queued, digest: Arc::default() };
        let own = source.clone();
        std::thread::Builder::new()
            .name("digest".into())
            .spawn(move || rings.iter().for_each(|()| drop(own.current())))?;
        Ok(Self { records, bell, source })
    }

    pub fn source(&self) -> Source {
        self.source.clone()
    }

    pub fn push(&self, record: &Record) {
        if Digest::wants(record) {
            _ = self.records.send(record.clone());
            _ = self.bell.try_send(());
        }
    }
}

impl Source {
    pub fn current(&self) -> MutexGuard<'_, Digest> {
        let mut digest = self.digest.lock().unwrap_or_else(PoisonError::into_inner);
        self.queued.try_iter().for_each(|record| digest.add(record));
        digest
    }
}
