//! `heaptrace detach`

use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;

use crate::present::terminal::text::safe;
use crate::session::attach::{self, Process};
use crate::session::control::{self, Collector, Request};

#[derive(Args)]
pub struct Detach {
    /// A process that is being recorded, or its collector
    pid: u32,
}

impl Detach {
    pub fn run(self) -> Result<()> {
        let process = Process::find(self.pid)?;
        let pid = process.pid;
        let is_orphaned = !control::sessions(pid)?.is_empty() && Collector::find(pid)?.is_none();
        let unhooked = is_orphaned
            && attach::detach_orphans(process)
                .with_context(|| format!("can't detach from process {pid}"))?;
        let line = if unhooked {
            format!("detached from pid {pid}, whose collector was gone")
        } else {
            let trace = Collector::of(pid)?.ask(&Request::Stop, drop)?.trace;
            format!("detached from pid {pid}; the trace is {}", trace.display())
        };
        _ = writeln!(std::io::stdout(), "{}", safe(&line));
        Ok(())
    }
}
