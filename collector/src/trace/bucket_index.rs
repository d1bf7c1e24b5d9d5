//! The buckets of a loaded trace: an index of them, their sums, and the latest peaks.
//!
//! Nothing here grows with the product of buckets and origins. That part, the rows, is reached
//! through [`Trace::read_buckets`].

use std::borrow::Cow;
use std::mem::take;
use std::ops::Deref;

use super::backing::{Backing, Stored};
use super::file::Place;
use super::{Amount, Bucket, Id, OriginId, Peak, ProcessId, Record, Span, Totals, Trace};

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
    rows: Stored<Box<Bucket>>,
}

/// A peak record and the index of its bucket.
#[derive(Debug)]
pub struct PeakAt {
    pub bucket: usize,
    pub peak: Peak,
}

/// As a slice, it is the index.
#[derive(Debug, Default)]
pub struct Buckets {
    entries: Vec<BucketEntry>,
    /// By origin, for those that were defined before the last bucket.
    totals: Vec<Totals>,
    overall_peak: Option<PeakAt>,
    process_peaks: Vec<Option<PeakAt>>,
    lost_events: u64,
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

    /// The bucket's ids have been checked, and `origins` of them are defined.
    pub(super) fn push(
        &mut self,
        mut bucket: Box<Bucket>,
        origins: usize,
        backing: &mut Backing,
        place: Option<Place>,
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

impl Trace {
    /// The births, deaths, sizes and lifetimes of the buckets with these rising indexes, each with
    /// its index. The other lists are left out.
    ///
    /// This may read the file again. If that fails, it ends early, and so do all sums that are
    /// made from it: call [`Self::check_reads`] before showing any.
    pub fn read_buckets(
        &self,
        indexes: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Cow<'_, Bucket>)> {
        let mut pass = self.backing.pass();
        let from_record = |record| {
            let Record::Bucket(bucket) = record else { return None };
            let Bucket { span, births, deaths, sizes, lifetimes, .. } = *bucket;
            let mut bucket = Bucket { span, births, deaths, sizes, lifetimes, ..Bucket::default() };
            if self.numbering.has_gaps() {
                bucket.renumber(|id| id, |id| self.numbering.origins.in_memory(id));
            }
            Some(Box::new(bucket))
        };
        indexes.into_iter().map_while(move |index| {
            let bucket = match pass.get(&self.buckets[index].rows, from_record).ok()? {
                Cow::Borrowed(bucket) => Cow::Borrowed(&**bucket),
                Cow::Owned(bucket) => Cow::Owned(*bucket),
            };
            Some((index, bucket))
        })
    }

    /// The indexes of the buckets that pass `test`.
    pub fn buckets_where(
        &self,
        test: impl Fn(&BucketEntry) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.buckets.len()).filter(move |&index| test(&self.buckets[index]))
    }
}
