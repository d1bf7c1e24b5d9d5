//! A running recording, folded into totals for each stack.
//!
//! They are read as a trace with one process, one origin per stack and a single bucket. So they get
//! their sites and intervals from the same code as a report.
//!
//! A process's blocks stop being live when it ends. Only when the recording itself ends do those of
//! the last processes count again, so that the last profile is not empty.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::definitions::RunningDefinitions;
use crate::analysis::select::figures::classes_in;
use crate::analysis::{Corrections, Gap, Profile};
use crate::trace::{
    AllocatorSign, Amount, Births, Bucket, ClassCount, Id, Location, Notice, Origin, OriginId,
    ProcessEnd, ProcessId, Record, Span, StackId, Table, ThreadId, Time, Variance,
};

/// The processes that end this close to the last one count as the last processes.
const LAST_MOMENTS: Time = Time::from_millis(1000);

#[derive(Clone, Copy, Default)]
struct Allocated {
    amount: Amount,
    /// In double precision, as a push takes the difference of two large sums.
    count_variance: f64,
    bytes_variance: f64,
    /// One bit for each that was seen.
    size_classes: u64,
}

/// What had been allocated at some moment. The default is the start of the recording.
#[derive(Clone, Default)]
pub struct Checkpoint(Table<OriginId, Allocated>);

/// Figures of the whole recording that no stack has.
pub struct Overall {
    pub peak_bytes: u64,
    pub resident_bytes: u64,
    pub processes: u64,
    pub lost_events: u64,
    /// No event, process or allocator is known to be missing.
    pub complete: bool,
}

/// Its tables are indexed by origins of its own, of which each stack has one.
#[derive(Default)]
pub struct RunningTotals {
    corrections: Corrections,
    definitions: RunningDefinitions,
    time: Time,
    by_stack: HashMap<StackId, OriginId>,
    allocated: Checkpoint,
    live: Table<OriginId, Amount>,
    /// What the latest processes to end left live, and when they ended.
    left: VecDeque<(Time, OriginId, Amount)>,
    resident: HashMap<ProcessId, u64>,
    peak_bytes: u64,
    lost_events: u64,
    has_gap: bool,
}

impl RunningTotals {
    pub fn new(corrections: Corrections) -> Self {
        Self { corrections, ..Self::default() }
    }

    pub fn wants(record: &Record) -> bool {
        use Record::*;
        matches!(
            record,
            Start(_) | Process(_) | Module(_) | Locations(_) | Frames(_) | Origins(_) | Names(_)
        ) || matches!(record, Bucket(_) | ProcessEnd(_) | Notice(_) | End(_))
    }

    pub fn add(&mut self, mut record: Record) {
        match &mut record {
            Record::Bucket(bucket) => return self.add_bucket(bucket),
            Record::ProcessEnd(end) => return self.end_process(end),
            Record::End(_) => {
                return self.left.drain(..).for_each(|(_, at, amount)| self.live[at] += amount);
            }
            // Only the stacks of a whole trace tell whether Rust's global allocator bypasses `malloc`.
            Record::Notice(Notice::Allocator { sign: AllocatorSign::RustGlobal, .. }) => {}
            Record::Notice(notice) => {
                self.has_gap |= Gap::of_notice(notice).is_some_and(|it| it.is_incomplete())
            }
            Record::Origins(origins) => origins.iter().for_each(|it| self.add_stack(it)),
            // The first process stands for all, with one thread.
            Record::Process(_) if self.definitions.trace.processes.is_empty() => {
                self.definitions.trace.threads.push(String::new());
                _ = self.definitions.trace.add(record.clone());
            }
            Record::Locations(locations) => {
                for location in locations {
                    if let Location::Generated { process, .. } = location {
                        *process = ProcessId(0);
                    }
                }
            }
            _ => {}
        }
        _ = self.definitions.define(record);
    }

    pub fn overall(&self) -> Overall {
        Overall {
            peak_bytes: self.peak_bytes,
            resident_bytes: self.resident.values().sum(),
            processes: self.definitions.process_count() as u64,
            lost_events: self.lost_events,
            complete: !self.has_gap && self.lost_events == 0,
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.allocated.clone()
    }

    /// What is live now, and what was allocated after `since`.
    pub fn profile(&mut self, since: &Checkpoint) -> Profile<'_> {
        let trace = &mut self.definitions.trace;
        let span = Span { start: Time(0), end: self.time.max(Time(1)) };
        let mut bucket = Bucket { span, ..Bucket::default() };
        for (origin, now) in self.allocated.0.entries() {
            let before = since.0.get(origin.index()).copied().unwrap_or_default();
            let born = now.amount - before.amount;
            bucket.births.push(Births { origin, born, died: born - self.live[origin] });
            if trace.start.sample_bytes.is_some() {
                let count = (now.count_variance - before.count_variance) as f32;
                let bytes = (now.bytes_variance - before.bytes_variance) as f32;
                bucket.variances.push(Variance { origin, count, bytes });
                // An interval asks only which sizes there were.
                let classes = classes_in(now.size_classes);
                bucket.sizes.extend(classes.map(|class| ClassCount { origin, class, count: 1 }));
            }
        }
        trace.clear_history();
        trace.add(Record::Bucket(Box::new(bucket))).expect("its origins are our own");
        Profile::corrected(trace, &self.corrections)
    }

    fn add_stack(&mut self, origin: &Origin) {
        self.by_stack.entry(origin.stack).or_insert_with(|| {
            self.allocated.0.push(Allocated::default());
            self.live.push(Amount::ZERO);
            let own = Origin { process: ProcessId(0), thread: ThreadId(0), ..*origin };
            self.definitions.trace.origins.push(own)
        });
    }

    /// Our origin for one of the recording's, unless its process has ended.
    fn own(&self, origin: OriginId) -> Option<OriginId> {
        Some(self.by_stack[&self.definitions.origin(origin)?.stack])
    }

    fn add_bucket(&mut self, bucket: &Bucket) {
        self.time = self.time.max(bucket.span.end);
        for births in &bucket.births {
            if let Some(origin) = self.own(births.origin) {
                self.allocated.0[origin].amount += births.born;
                self.live[origin] += births.born - births.died;
            }
        }
        for chunk in &bucket.deaths {
            if let Some(origin) = self.own(chunk.origin) {
                self.live[origin] -= chunk.amount;
            }
        }
        for variance in &bucket.variances {
            if let Some(origin) = self.own(variance.origin) {
                self.allocated.0[origin].count_variance += f64::from(variance.count);
                self.allocated.0[origin].bytes_variance += f64::from(variance.bytes);
            }
        }
        for tally in &bucket.sizes {
            if let Some(origin) = self.own(tally.origin) {
                self.allocated.0[origin].size_classes |= 1 << tally.class;
            }
        }
        self.resident
            .extend(bucket.resident.iter().filter(|it| self.definitions.pid(it.0).is_some()));
        self.lost_events += bucket.lost.iter().map(|&(_, count)| count).sum::<u64>();
        if let Some(peak) = bucket.peaks.iter().rfind(|peak| peak.process.is_none()) {
            self.peak_bytes = peak.live.bytes;
        }
    }

    fn end_process(&mut self, end: &ProcessEnd) {
        while self.left.pop_front_if(|(time, ..)| time.0 + LAST_MOMENTS.0 < end.time.0).is_some() {}
        for chunk in &end.live {
            if let Some(origin) = self.own(chunk.origin) {
                self.live[origin] -= chunk.amount;
                self.left.push_back((end.time, origin, chunk.amount));
            }
        }
        self.resident.remove(&end.process);
        self.definitions.forget(end.process);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Chunk, Ending, Frame, LocationId, Process, Pseudo, TypeId};

    #[test]
    fn a_day_of_short_processes_leaves_their_totals_and_nothing_else() {
        const SECONDS: u32 = 86_400;
        let mut totals = RunningTotals::default();
        totals.add(Record::Locations(vec![Location::Pseudo(Pseudo::OutOfContext)]));
        totals.add(Record::Frames(vec![Frame { parent: StackId::ROOT, location: LocationId(0) }]));
        for pid in 0..SECONDS {
            let [start, end] = [pid, pid + 1].map(|it| Time::from_millis(u64::from(it) * 1000));
            let (process, origin, span) = (ProcessId(pid), OriginId(pid), Span { start, end });
            let image = Process { pid, parent_pid: 1, start, forked: true, ..Process::default() };
            let amount = Amount { count: 1, bytes: 10 };
            let births = vec![Births { origin, born: amount, died: Amount::ZERO }];
            let live = vec![Chunk { origin, born: span, type_id: TypeId::UNKNOWN, amount }];
            for record in [
                Record::Process(image),
                Record::Origins(vec![Origin { process, thread: ThreadId(0), stack: StackId(1) }]),
                Record::Bucket(Box::new(Bucket { span, births, ..Bucket::default() })),
                Record::ProcessEnd(ProcessEnd { process, time: start, ending: Ending::Exec, live }),
            ] {
                totals.add(record);
            }
        }
        assert_eq!(
            (totals.own(OriginId(0)), totals.overall().processes, totals.left.len()),
            (None, 0, 2)
        );
        let profile = totals.profile(&Checkpoint::default());
        let trace = profile.trace;
        assert_eq!((trace.processes.len(), trace.origins.len(), trace.buckets.len()), (1, 1, 1));
        let total = profile.everything().total;
        assert_eq!((total.allocated.count, total.live), (SECONDS.into(), Amount::ZERO));
    }
}
