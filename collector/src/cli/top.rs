//! `heaptrace top`

use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use crate::analysis::LiveTrace;
use crate::collect::control::{Collector, Request};
use crate::present::top;

#[derive(Args)]
pub struct Top {
    /// A process that is being recorded, or a trace file
    #[arg(value_name = "PID|TRACE")]
    target: PathBuf,
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        let pid = self.target.to_str().and_then(|text| text.trim().parse().ok());
        let path = match pid.filter(|_| !self.target.is_file()) {
            Some(pid) => trace_of(pid)?,
            None => self.target,
        };
        let live = LiveTrace::open(&path)?;
        ensure!(stdout().is_terminal(), "top needs a terminal; `heaptrace report` prints text");
        top::run(live)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn trace_of(pid: u32) -> Result<PathBuf> {
    let (path, _) = Collector::of(pid)?.ask(&Request::Status, drop)?;
    // A collector in a container names the file as the container sees it.
    let inside = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/")?);
    Ok(if !path.exists() && inside.exists() { inside } else { path })
}
