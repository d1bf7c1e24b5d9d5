//! Where the encoder looks up ids: in a stored trace, or in what a running recording still needs.

use crate::analysis::RunningDefinitions;
use crate::trace::{Id, Origin, OriginId, ProcessId, Trace};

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

impl Source for RunningDefinitions {
    fn trace(&self) -> &Trace {
        &self.trace
    }

    fn origin(&self, id: OriginId) -> Option<Origin> {
        self.origin(id)
    }

    fn pid(&self, process: ProcessId) -> u32 {
        self.pid(process).expect("a process is forgotten only after its end")
    }
}
