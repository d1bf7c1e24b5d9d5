//! Turns the open bucket, and each heap's part of it, into records.

use super::heap::Heap;
use super::timeline::Timeline;
use crate::trace::coarsen::coarsen;
use crate::trace::{Bucket, Ending, Highs, Peak, ProcessEnd, Record, Time};

/// How many chunks an origin may have among one bucket's deaths.
const DEATH_CHUNKS: usize = 48;
/// Even an idle program gets a bucket this often, so a trace that is cut off shows how long it ran.
const LONGEST_SILENCE: Time = Time::from_millis(500);

#[derive(Default)]
pub struct BucketCloser {
    /// The images that ended in the open bucket.
    ended: Vec<(Heap, ProcessEnd)>,
    /// The end of the last bucket that was written.
    written: Time,
}

impl BucketCloser {
    /// Ends a process image now.
    pub fn end_process(&mut self, timeline: &mut Timeline, mut heap: Heap, ending: Ending) {
        heap.flush(timeline);
        let live = heap.survivors(timeline);
        heap.blocks = Default::default();
        timeline.gauge.live -= heap.live();
        let end = ProcessEnd { process: heap.process, time: timeline.now, ending, live };
        self.ended.push((heap, end));
        // A peak with the same time would still include it.
        timeline.now.0 += 1;
    }

    /// Closes the open bucket, and opens the one that holds the present. `heaps` are all images
    /// that have not ended.
    pub fn close_bucket<'a>(
        &mut self,
        timeline: &mut Timeline,
        heaps: impl Iterator<Item = &'a mut Heap>,
    ) -> Vec<Record> {
        let mut heaps: Vec<_> = heaps.collect();
        heaps.iter_mut().for_each(|heap| heap.flush(timeline));
        let next = Bucket { span: timeline.schedule.bucket_of(timeline.now), ..Bucket::default() };
        let mut bucket = std::mem::replace(&mut timeline.open, next);
        let mut overall = timeline.gauge.take_peak(None);
        let (peak, mut corrections) = (overall.as_ref().map(|peak| peak.live.bytes), Vec::new());
        let (bytes, excess) = timeline.gauge.take_high();
        let mut highs = Highs { time: bucket.span.start, bytes, excess, ..Highs::default() };
        let mut close = |heap: &mut Heap, has_ended| {
            heap.counters.add_highs(heap.process, has_ended, &mut highs);
            if heap.counters.close_bucket(heap.process, &mut bucket, peak, &mut corrections) {
                heap.blocks.sweep();
            }
        };
        heaps.into_iter().for_each(|heap| close(heap, false));
        self.ended.iter_mut().for_each(|(heap, _)| close(heap, true));
        highs.trim();

        // These sorts merge the images' sorted runs.
        corrections.sort_by_key(|share| share.origin);
        bucket.births.sort_by_key(|births| births.origin);
        bucket.sizes.sort_by_key(|tally| tally.origin);
        bucket.lifetimes.sort_by_key(|tally| tally.origin);
        bucket.variances.sort_by_key(|variance| variance.origin);
        bucket.deaths = coarsen(
            bucket.deaths,
            bucket.span.end,
            timeline.schedule.latest_splits(),
            DEATH_CHUNKS,
        );
        bucket.peaks.extend(overall.take().map(|peak| Peak { corrections, ..peak }));

        let quiet =
            bucket == Bucket { span: bucket.span, ..Bucket::default() } && self.ended.is_empty();
        if quiet && bucket.span.end.0 - self.written.0 < LONGEST_SILENCE.0 {
            return Vec::new();
        }
        self.written = bucket.span.end;
        let ends = (self.ended.drain(..)).flat_map(|(heap, end)| {
            [Record::OwnPeaks(heap.counters.own_peaks(end.process)), Record::ProcessEnd(end)]
        });
        let highs = highs.is_notable().then_some(Record::Highs(highs));
        std::iter::once(Record::Bucket(Box::new(bucket))).chain(highs).chain(ends).collect()
    }
}
