//! Keeps the end of a process last among its records.
//!
//! A process exits while its last graph is still being made, so the trace has that graph later.

use hashbrown::HashSet;

use crate::trace::{Ending, GraphReason, ProcessEnd, ProcessId, Record};

#[derive(Default)]
pub struct EndsAfterGraphs {
    waiting: Vec<ProcessEnd>,
    /// The processes whose last graph has come before their end.
    ready: HashSet<ProcessId>,
}

impl EndsAfterGraphs {
    /// Returns the records that may go on now.
    pub fn pass(&mut self, record: Record) -> Vec<Record> {
        let ends: Vec<_> = match record {
            Record::ProcessEnd(end)
                if !self.ready.remove(&end.process)
                    && !matches!(end.ending, Ending::Exec | Ending::Signalled(_)) =>
            {
                self.waiting.push(end);
                return Vec::new();
            }
            Record::Graph(ref info) => {
                let is_last = info.reason == GraphReason::End;
                if is_last && self.waiting.iter().all(|end| end.process != info.process) {
                    self.ready.insert(info.process);
                }
                // Graphs come in order, so a process that ended before this one will get none.
                let is_due = |end: &mut ProcessEnd| {
                    end.time < info.time || is_last && end.process == info.process
                };
                self.waiting.extract_if(.., is_due).collect()
            }
            Record::End(_) => std::mem::take(&mut self.waiting),
            _ => Vec::new(),
        };
        [record].into_iter().chain(ends.into_iter().map(Record::ProcessEnd)).collect()
    }
}
