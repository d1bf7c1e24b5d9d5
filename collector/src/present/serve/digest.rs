//! A running recording, folded into totals for each stack.
//!
//! It keeps no history and forgets a process when it ends, so its size follows the distinct stacks.
//! The query layer reads it as a trace with one process, one origin per stack and a single bucket.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::trace::{
    Amount, Births, Bucket, Id, Location, Origin, OriginId, ProcessEnd, ProcessId, Record, Span,
    StackId, Start, Table, Tally, ThreadId, Time, Trace, Variance,
};

/// The processes that end this close to the end of the recording still count in its last profile.
const LAST_MOMENTS: Time = Time::from_millis(1000);

#[derive(Clone, Copy, Default)]
struct Allocated {
    amount: Amount,
    count_variance: f64,
    bytes_variance: f64,
    /// One bit for each that was seen.
    size_classes: u64,
}

/// What had been allocated at some moment. The default is the start of the recording.
#[derive(Clone, Default)]
pub struct Mark(Table<OriginId, Allocated>);

#[derive(Default)]
struct Running {
    origins: Vec<OriginId>,
    resident: u64,
}

/// Figures of the whole recording that no stack has.
#[derive(Clone, Copy, Default)]
pub struct Overall {
    pub peak_bytes: u64,
    pub resident_bytes: u64,
    pub processes: u64,
    pub lost_events: u64,
    pub incomplete: bool,
}

pub struct Digest {
    trace: Trace,
    time: Time,
    allocated: Mark,
    live: Table<OriginId, Amount>,
    by_stack: HashMap<StackId, OriginId>,
    /// From the recording's origins in running processes to ours.
    origins: HashMap<OriginId, OriginId>,
    running: HashMap<ProcessId, Running>,
    /// How many processes and origins the recording has defined.
    processes_seen: usize,
    origins_seen: usize,
    /// What the latest processes to end left live.
    left: VecDeque<(Time, OriginId, Amount)>,
    overall: Overall,
}

impl Default for Digest {
    fn default() -> Self {
        let mut trace = Trace::new(Start::default());
        trace.threads.push(String::new());
        Self {
            trace,
            time: Time(1),
            allocated: Mark::default(),
            live: Table::default(),
            by_stack: HashMap::new(),
            origins: HashMap::new(),
            running: HashMap::new(),
            processes_seen: 0,
            origins_seen: 0,
            left: VecDeque::new(),
            overall: Overall::default(),
        }
    }
}

impl Digest {
    pub fn wants(record: &Record) -> bool {
        use Record::*;
        matches!(
            record,
            Start(_) | Process(_) | Module(_) | Locations(_) | Frames(_) | Origins(_) | Names(_)
        ) || matches!(record, Bucket(_) | ProcessEnd(_) | Notice(_) | End(_))
    }

    pub fn add(&mut self, mut record: Record) {
        match &mut record {
            Record::Start(start) => return self.trace.start = std::mem::take(start),
            Record::Origins(origins) => return origins.iter().for_each(|it| self.add_origin(it)),
            Record::Bucket(bucket) => return self.add_bucket(bucket),
            Record::ProcessEnd(end) => return self.end_process(end),
            Record::Notice(notice) => {
                return self.overall.incomplete |= notice.is_incomplete();
            }
            Record::End(_) => {
                return self.left.drain(..).for_each(|(_, at, amount)| self.live[at] += amount);
            }
            Record::Process(_) => {
                self.running.insert(ProcessId::from_index(self.processes_seen), Running::default());
                self.processes_seen += 1;
                if self.processes_seen > 1 {
                    return;
                }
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
        _ = self.trace.add(record);
    }

    pub fn overall(&self) -> Overall {
        let resident_bytes = self.running.values().map(|process| process.resident).sum();
        Overall { resident_bytes, processes: self.running.len() as u64, ..self.overall }
    }

    pub fn mark(&self) -> Mark {
        self.allocated.clone()
    }

    /// What is live now, and what was allocated after `since`.
    pub fn trace(&mut self, since: &Mark) -> &Trace {
        let mut bucket =
            Bucket { span: Span { start: Time(0), end: self.time }, ..Bucket::default() };
        for (origin, now) in self.allocated.0.entries() {
            let before = since.0.get(origin.index()).copied().unwrap_or_default();
            let born = now.amount - before.amount;
            bucket.births.push(Births { origin, born, died: born - self.live[origin] });
            if self.trace.start.sample_bytes.is_some() {
                let count = (now.count_variance - before.count_variance) as f32;
                let bytes = (now.bytes_variance - before.bytes_variance) as f32;
                bucket.variances.push(Variance { origin, count, bytes });
                // An interval asks only which sizes there were.
                let classes =
                    (0..u64::BITS as u8).filter(|class| now.size_classes >> class & 1 == 1);
                bucket.sizes.extend(classes.map(|class| Tally { origin, class, count: 1 }));
            }
        }
        self.trace.clear_history();
        self.trace.add(Record::Bucket(Box::new(bucket))).expect("its origins are our own");
        &self.trace
    }

    fn add_origin(&mut self, origin: &Origin) {
        let theirs = OriginId::from_index(self.origins_seen);
        self.origins_seen += 1;
        let Some(process) = self.running.get_mut(&origin.process) else { return };
        let ours = *self.by_stack.entry(origin.stack).or_insert_with(|| {
            self.allocated.0.push(Allocated::default());
            self.live.push(Amount::ZERO);
            self.trace.origins.push(Origin {
                process: ProcessId(0),
                thread: ThreadId(0),
                ..*origin
            })
        });
        process.origins.push(theirs);
        self.origins.insert(theirs, ours);
    }

    fn add_bucket(&mut self, bucket: &Bucket) {
        self.time = self.time.max(bucket.span.end);
        for births in &bucket.births {
            if let Some(&origin) = self.origins.get(&births.origin) {
                self.allocated.0[origin].amount += births.born;
                self.live[origin] += births.born - births.died;
            }
        }
        for chunk in &bucket.deaths {
            if let Some(&origin) = self.origins.get(&chunk.origin) {
                self.live[origin] -= chunk.amount;
            }
        }
        for variance in &bucket.variances {
            if let Some(&origin) = self.origins.get(&variance.origin) {
                self.allocated.0[origin].count_variance += f64::from(variance.count);
                self.allocated.0[origin].bytes_variance += f64::from(variance.bytes);
            }
        }
        for tally in &bucket.sizes {
            if let Some(&origin) = self.origins.get(&tally.origin) {
                self.allocated.0[origin].size_classes |= 1 << tally.class;
            }
        }
        for &(process, bytes) in &bucket.resident {
            self.running.entry(process).and_modify(|process| process.resident = bytes);
        }
        self.overall.lost_events += bucket.lost.iter().map(|&(_, count)| count).sum::<u64>();
        if let Some(peak) = bucket.peaks.iter().rfind(|peak| peak.process.is_none()) {
            self.overall.peak_bytes = peak.live.bytes;
        }
    }

    fn end_process(&mut self, end: &ProcessEnd) {
        while self.left.pop_front_if(|(time, ..)| time.0 + LAST_MOMENTS.0 < end.time.0).is_some() {}
        for chunk in &end.live {
            if let Some(&origin) = self.origins.get(&chunk.origin) {
                self.live[origin] -= chunk.amount;
                self.left.push_back((end.time, origin, chunk.amount));
            }
        }
        for origin in self.running.remove(&end.process).unwrap_or_default().origins {
            self.origins.remove(&origin);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Profile;
    use crate::trace::{Chunk, Ending, Frame, LocationId, Process, Pseudo, TypeId};

    #[test]
    fn a_day_of_short_processes_leaves_their_totals_and_nothing_else() {
        const SECONDS: u32 = 86_400;
        let mut digest = Digest::default();
        digest.add(Record::Locations(vec![Location::Pseudo(Pseudo::OutOfContext)]));
        digest.add(Record::Frames(vec![Frame { parent: StackId::ROOT, location: LocationId(0) }]));
        for pid in 0..SECONDS {
            let [start, end] = [pid, pid + 1].map(|it| Time::from_millis(u64::from(it) * 1000));
            let (process, origin, span) = (ProcessId(pid), OriginId(pid), Span { start, end });
            let (command, executable) = (Vec::new(), String::new());
            let amount = Amount { count: 1, bytes: 10 };
            let births = vec![Births { origin, born: amount, died: Amount::ZERO }];
            let live = vec![Chunk { origin, born: span, type_id: TypeId::UNKNOWN, amount }];
            for record in [
                Record::Process(Process {
                    pid,
                    parent_pid: 1,
                    command,
                    executable,
                    start,
                    forked: true,
                    merged: 0,
                }),
                Record::Origins(vec![Origin { process, thread: ThreadId(0), stack: StackId(1) }]),
                Record::Bucket(Box::new(Bucket { span, births, ..Bucket::default() })),
                Record::ProcessEnd(ProcessEnd { process, time: start, ending: Ending::Exec, live }),
            ] {
                digest.add(record);
            }
        }
        assert_eq!((digest.origins.len(), digest.running.len(), digest.left.len()), (0, 0, 2));
        let trace = digest.trace(&Mark::default());
        assert_eq!((trace.processes.len(), trace.origins.len(), trace.buckets.len()), (1, 1, 1));
        let total = Profile::new(trace).everything().total;
        assert_eq!((total.allocated.count, total.live), (SECONDS.into(), Amount::ZERO));
    }
}
