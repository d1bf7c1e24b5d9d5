//! The buckets of a loaded trace: an index of them, their sums, and the latest peaks.
//!
//! Nothing here grows with the product of buckets and origins. A bucket's rows do, so they may stay
//! in the file, and `Trace::read_buckets` fetches them.

use std::mem::take;
use std::ops::Deref;

use super::backing::{Backing, Stored};
use super::file::Position;
use super::{Amount, Bucket, Id, OriginId, Peak, ProcessId, Span, Totals};

/// What is known of a bucket without its rows.
#[derive(Debug)]
pub struct BucketEntry {
    pub span: Span,
    pub allocations: u64,
    /// By how much it changes the live total; a decrease is a wrapped amount.
    pub growth: Amount,
    /// Covers the times of birth of all its deaths. `None` if it has none.
    pub deaths_born: Option<Span>,
    pub resident: Vec<(ProcessId, u64)>,
    pub(super) rows: Stored<Box<Bucket>>,
}

/// A peak record and the index of its bucket.
#[derive(Debug)]
pub struct PeakAt {
    pub bucket: usize,
    pub peak: Peak,
}

/// It dereferences to the list of entries, in the order of time.
#[derive(Debug, Default)]
pub struct Buckets {
    entries: Vec<BucketEntry>,
    /// By origin, for those that were defined before the last bucket.
    totals: Vec<Totals>,
    overall_peak: Option<PeakAt>,
    process_peaks: Vec<Option<PeakAt>>,
    lost_events: u64,
    /// How many rows of births and deaths they have.
    pub(super) rows: usize,
}

impl Buckets {
    /// The sums over all buckets.
    pub fn totals(&self, origin: OriginId) -> Totals {
        self.totals.get(origin.index()).copied().unwrap_or_default()
    }

    /// The peak of a process, or of all.
    pub fn peak(&self, process: Option<ProcessId>) -> Option<&PeakAt> {
        match process {
            Some(id) => self.process_peaks.get(id.index())?.as_ref(),
            None => self.overall_peak.as_ref(),
        }
    }

    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// The caller has checked the bucket's ids. `origins` is how many origins are defined.
    pub(super) fn push(
        &mut self,
        mut bucket: Box<Bucket>,
        origins: usize,
        backing: &mut Backing,
        place: Option<Position>,
    ) {
        self.totals.resize(origins, Totals::default());
        Totals::add_bucket(&mut self.totals, &bucket);
        for peak in take(&mut bucket.peaks) {
            self.raise_peak(peak);
        }
        for (_, count) in take(&mut bucket.lost) {
            self.lost_events = self.lost_events.saturating_add(count);
        }
        bucket.variances = Vec::new();

        let (births, deaths) = (bucket.births.iter(), bucket.deaths.iter());
        self.rows += births.len() + deaths.len();
        let kept: Amount = births.clone().map(|it| it.born - it.died).sum();
        let bytes = size_of::<Bucket>()
            + size_of_val(&bucket.births[..])
            + size_of_val(&bucket.deaths[..])
            + size_of_val(&bucket.sizes[..])
            + size_of_val(&bucket.lifetimes[..]);
        self.entries.push(BucketEntry {
            span: bucket.span,
            allocations: births.map(|it| it.born).sum::<Amount>().count,
            growth: kept - deaths.clone().map(|it| it.amount).sum(),
            deaths_born: deaths.map(|it| it.born).reduce(Span::union),
            resident: take(&mut bucket.resident),
            rows: backing.store(bucket, bytes, place),
        });
    }

    fn raise_peak(&mut self, peak: Peak) {
        let slot = match peak.process.map(Id::index) {
            Some(index) => {
                self.process_peaks.resize_with(self.process_peaks.len().max(index + 1), || None);
                &mut self.process_peaks[index]
            }
            None => &mut self.overall_peak,
        };
        *slot = Some(PeakAt { bucket: self.entries.len(), peak });
    }
}

impl Deref for Buckets {
    type Target = [BucketEntry];

    fn deref(&self) -> &[BucketEntry] {
        &self.entries
    }
}
