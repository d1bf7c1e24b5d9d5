//! Keeps the end of a process last among its records.
//!
//! A process exits while its last graph is still being made, so the trace has that graph later.

use crate::trace::{ProcessEnd, ProcessId, Record};

/// A call of a [`Follower`](crate::trace::Follower)'s method, on its way to the writing thread.
pub enum Message {
    Record(Record),
    ExpectGraphs(Vec<ProcessId>),
}

#[derive(Default)]
pub struct EndsAfterGraphs {
    waiting: Vec<ProcessEnd>,
    expected: Vec<ProcessId>,
}

impl EndsAfterGraphs {
    /// Returns the records that may go on now.
    pub fn pass(&mut self, message: Message) -> Vec<Record> {
        match message {
            Message::Record(Record::ProcessEnd(end)) => self.waiting.push(end),
            Message::Record(record) => return vec![record],
            Message::ExpectGraphs(processes) => self.expected = processes,
        }
        let due = self.waiting.extract_if(.., |end| !self.expected.contains(&end.process));
        due.map(Record::ProcessEnd).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Ending, Time};

    #[test]
    fn an_end_waits_only_while_a_graph_of_its_process_is_expected() {
        let end = |process| {
            let (process, ending) = (ProcessId(process), Ending::Signalled(9));
            Record::ProcessEnd(ProcessEnd { process, time: Time(0), ending, live: Vec::new() })
        };
        let mut order = EndsAfterGraphs::default();
        assert_eq!(order.pass(Message::ExpectGraphs(vec![ProcessId(1)])), []);
        assert_eq!(order.pass(Message::Record(end(1))), []);
        assert_eq!(order.pass(Message::Record(end(2))), [end(2)]);
        assert_eq!(order.pass(Message::ExpectGraphs(Vec::new())), [end(1)]);
    }
}
