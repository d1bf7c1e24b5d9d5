//! A traced program that does as it is told, line by line. `programs/puppet.c` lists the orders.

use std::sync::LazyLock;

use super::install::installed;
use super::{Recording, Running, Sums, Trace, wait_until};

/// The path of the program, which is compiled once.
pub fn puppet() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| installed().compile("programs/puppet.c", &[]));
    &PATH
}

pub struct Puppet {
    /// Under `run` this is heaptrace.
    pub process: Running,
    pub pid: u32,
    pub trace: Trace,
}

impl Puppet {
    /// Starts a recording of [`puppet`], and waits until the program listens.
    pub fn start(recording: Recording<'_>) -> Self {
        // For a moment, an earlier trace could be taken for this one.
        _ = std::fs::remove_file(&recording.output);
        let (process, trace) = recording.spawn();
        Self { pid: process.line(1).parse().unwrap(), process, trace }
    }

    /// Gives an order, such as `keep 100`, and returns the answer.
    #[track_caller]
    pub fn ask(&mut self, order: &str) -> u64 {
        self.process.ask(order).parse().unwrap()
    }

    /// Waits until the trace file shows this many allocations of the order `keep`.
    #[track_caller]
    pub fn wait_until_kept(&self, count: u64) {
        wait_until("the trace to be flushed", || {
            let folded = self.trace.read("export", &["--format=folded", "--metric=allocations"]);
            Sums::parse(&folded.stdout).of("site_kept") == count
        });
    }

    /// Lets the program end, with status 0, and waits for the collector.
    #[track_caller]
    pub fn finish(self) -> Trace {
        self.process.finish().success();
        self.trace.wait_until_closed();
        self.trace
    }
}
