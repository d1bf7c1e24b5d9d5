//! What the events of all images are applied to.

use super::interner::Interner;
use super::timebase::Timebase;
use crate::aging::{BucketCloser, Timeline};
use crate::trace::Notice;

pub struct RecordingState {
    pub timeline: Timeline,
    pub closer: BucketCloser,
    pub interner: Interner,
    pub timebase: Timebase,
}

impl RecordingState {
    pub fn notify(&self, notice: Notice) {
        self.interner.sink.notify(notice);
    }
}
