//! Loads a short trace while it is being written, so that the summary need not read the file.

use std::sync::{Arc, Mutex};

use super::{Follower, Record, Time, Trace};

/// The copy is dropped after this time, or once its buckets fill what a reader would hold. It must
/// not grow with time, and a long run gains little from it.
const LONGEST: Time = Time::from_millis(10_000);
/// The copy is also dropped when the records outside buckets have more rows than this.
const MAX_ROWS: usize = 2_000_000;

#[derive(Clone, Default)]
pub struct InMemoryCopy {
    trace: Arc<Mutex<Option<Trace>>>,
    rows: usize,
}

impl InMemoryCopy {
    /// The whole trace, unless it was given up.
    pub fn take(&self) -> Option<Trace> {
        self.trace.lock().ok()?.take().filter(|trace| trace.end.is_some())
    }

    fn can_keep(&mut self, record: &Record) -> bool {
        self.rows += match record {
            Record::Bucket(bucket) => return bucket.span.end <= LONGEST,
            Record::Highs(_) => return true,
            Record::ProcessEnd(end) => end.live.len(),
            Record::OwnPeaks(peaks) => peaks.origins.len(),
            Record::Frames(frames) => frames.len(),
            Record::Resident(it) => 1 + it.pinned.len() + it.untouched.len(),
            Record::TreeResident(it) => it.members.len() + it.copied.len(),
            Record::Origins(origins) => origins.len(),
            Record::Limit(_) => 1,
            Record::Process(_)
            | Record::ThreadName(_)
            | Record::Module(_)
            | Record::Locations(_) => 1,
            Record::Names(_) | Record::Earlier(_) | Record::Notice(_) | Record::End(_) => 1,
            _ => return false,
        };
        self.rows <= MAX_ROWS
    }
}

impl Follower for InMemoryCopy {
    fn push(&mut self, record: &Record) {
        let keep = self.can_keep(record);
        let Ok(mut trace) = self.trace.lock() else { return };
        if let Record::Start(start) = record {
            *trace = Some(Trace::new(start.clone()));
        } else {
            trace.take_if(|it| !keep || it.backing.is_full() || it.add(record.clone()).is_err());
        }
    }

    fn finish(self: Box<Self>) -> Option<String> {
        None
    }
}
