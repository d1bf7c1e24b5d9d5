//! What the ids of a running recording stand for, without the processes that have ended.

use anyhow::Result;
use hashbrown::HashMap;

use crate::trace::{Id, Origin, OriginId, ProcessId, Record, Start, Trace};

pub struct RunningDefinitions {
    /// It has the stacks, names and types, but none of the recording's processes or origins.
    pub trace: Trace,
    /// The pid and the origins of each running process.
    processes: HashMap<ProcessId, (u32, Vec<OriginId>)>,
    origins: HashMap<OriginId, Origin>,
    /// How many the recording has defined, which gives the next one's id.
    defined_processes: usize,
    defined_origins: usize,
}

impl Default for RunningDefinitions {
    fn default() -> Self {
        let (trace, (processes, origins)) = (Trace::new(Start::default()), Default::default());
        Self { trace, processes, origins, defined_processes: 0, defined_origins: 0 }
    }
}

impl RunningDefinitions {
    /// Takes any record but a bucket, a graph and the end of a process.
    pub fn define(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Start(start) => self.trace.start = start,
            // These define nothing, and would pile up.
            Record::Notice(_)
            | Record::Snapshot(_)
            | Record::Resident(_)
            | Record::TreeResident(_)
            | Record::Highs(_)
            | Record::OwnPeaks(_) => {}
            Record::Process(process) => {
                let id = ProcessId::from_index(self.defined_processes);
                self.defined_processes += 1;
                self.processes.insert(id, (process.pid, Vec::new()));
            }
            Record::Origins(origins) => {
                for origin in origins {
                    let id = OriginId::from_index(self.defined_origins);
                    self.defined_origins += 1;
                    if let Some((_, of_process)) = self.processes.get_mut(&origin.process) {
                        of_process.push(id);
                        self.origins.insert(id, origin);
                    }
                }
            }
            // `Trace::add` would refuse those of generated code, as it does not know their process.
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

    /// Drops a process that has ended, with its origins.
    pub fn forget(&mut self, process: ProcessId) {
        let (_, origins) = self.processes.remove(&process).unwrap_or_default();
        origins.iter().for_each(|id| _ = self.origins.remove(id));
    }

    pub fn origin(&self, id: OriginId) -> Option<Origin> {
        self.origins.get(&id).copied()
    }

    pub fn pid(&self, process: ProcessId) -> Option<u32> {
        Some(self.processes.get(&process)?.0)
    }

    pub fn process_count(&self) -> usize {
        self.processes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Process, StackId, ThreadId};

    #[test]
    fn processes_that_come_and_go_leave_nothing_behind() {
        let mut running = RunningDefinitions::default();
        for pid in 0..10_000 {
            let process = ProcessId(pid);
            let origin = Origin { process, thread: ThreadId(0), stack: StackId(1) };
            let image = Process { pid, parent_pid: 1, forked: true, ..Process::default() };
            running.define(Record::Process(image)).unwrap();
            running.define(Record::Origins(vec![origin; 3])).unwrap();
            assert_eq!(
                (running.pid(process), running.origin(OriginId(3 * pid))),
                (Some(pid), Some(origin))
            );
            if pid > 0 {
                running.forget(process);
            }
        }
        assert_eq!(running.origin(OriginId(2)).map(|it| it.process), Some(ProcessId(0)));
        assert!(running.origins.capacity() + running.processes.capacity() < 100);
        assert!(running.trace.processes.is_empty() && running.trace.origins.is_empty());
    }
}
