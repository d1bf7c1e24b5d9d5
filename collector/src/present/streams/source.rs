//! Where the encoder looks up ids: in a stored trace, or in what a running recording still needs.

use anyhow::Result;
use hashbrown::HashMap;

use crate::trace::{Id, Origin, OriginId, ProcessId, Record, Start, Trace};

pub trait Source {
    /// It need only hold the stacks, names and types.
    fn trace(&self) -> &Trace;
    fn origin(&self, id: OriginId) -> Option<Origin>;
    fn pid(&self, process: ProcessId) -> u32;
}

impl Source for Trace {
    fn trace(&self) -> &Trace {
        self
    }

    fn origin(&self, id: OriginId) -> Option<Origin> {
        self.origins.get(id.index()).copied()
    }

    fn pid(&self, process: ProcessId) -> u32 {
        self.processes[process].pid
    }
}

/// The definitions of a recording, less the processes that have been forgotten and their origins.
pub struct Living {
    trace: Trace,
    /// The pid and the origins of each.
    processes: HashMap<ProcessId, (u32, Vec<OriginId>)>,
    origins: HashMap<OriginId, Origin>,
    defined_processes: usize,
    defined_origins: usize,
}

impl Living {
    pub fn new() -> Self {
        Self {
            trace: Trace::new(Start::default()),
            processes: HashMap::new(),
            origins: HashMap::new(),
            defined_processes: 0,
            defined_origins: 0,
        }
    }

    pub fn define(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Start(start) => self.trace.start = start,
            // The streams use none of these, and they would pile up.
            Record::Notice(_) | Record::Snapshot(_) | Record::Resident(_) | Record::OwnPeaks(_) => {
            }
            Record::Process(process) => {
                let id = ProcessId::from_index(self.defined_processes);
                self.defined_processes += 1;
                self.processes.insert(id, (process.pid, Vec::new()));
            }
            Record::Origins(origins) => {
                for origin in origins {
                    let id = OriginId::from_index(self.defined_origins);
                    self.defined_origins += 1;
                    self.processes.entry(origin.process).or_default().1.push(id);
                    self.origins.insert(id, origin);
                }
            }
            // The trace would refuse those of generated code, as it does not know their process.
            Record::Locations(locations) => {
                for location in locations {
                    self.trace.locations.push(location);
                    self.trace.symbols.push(None);
                }
            }
            other => self.trace.add(other)?,
        }
        Ok(())
    }

    pub fn forget(&mut self, process: ProcessId) {
        let (_, origins) = self.processes.remove(&process).unwrap_or_default();
        origins.iter().for_each(|id| _ = self.origins.remove(id));
    }
}

impl Source for Living {
    fn trace(&self) -> &Trace {
        &self.trace
    }

    fn origin(&self, id: OriginId) -> Option<Origin> {
        self.origins.get(&id).copied()
    }

    fn pid(&self, process: ProcessId) -> u32 {
        self.processes[&process].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Process, StackId, ThreadId};

    #[test]
    fn processes_that_come_and_go_leave_nothing_behind() {
        let mut living = Living::new();
        for pid in 0..10_000 {
            let process = ProcessId(pid);
            let origin = Origin { process, thread: ThreadId(0), stack: StackId(1) };
            let (command, executable, start) = Default::default();
            let image =
                Process { pid, parent_pid: 1, command, executable, start, forked: true, merged: 0 };
            living.define(Record::Process(image)).unwrap();
            living.define(Record::Origins(vec![origin; 3])).unwrap();
            assert_eq!(
                (living.pid(process), living.origin(OriginId(3 * pid))),
                (pid, Some(origin))
            );
            if pid > 0 {
                living.forget(process);
            }
        }
        assert_eq!(living.origin(OriginId(2)).map(|it| it.process), Some(ProcessId(0)));
        assert!(living.origins.capacity() + living.processes.capacity() < 100);
        assert!(living.trace.processes.is_empty() && living.trace.origins.is_empty());
    }
}
