//! `heaptrace top`

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;

use super::arguments::SiteArgs;
use crate::analysis::LiveTrace;
use crate::present::top;
use crate::session::control::Collector;

#[derive(Args)]
pub struct Top {
    /// A process that is being recorded, or a trace file
    #[arg(value_name = "PID|TRACE")]
    target: PathBuf,
    #[command(flatten)]
    sites: SiteArgs,
}

impl Top {
    pub fn run(self) -> Result<()> {
        let pid = self.target.to_str().and_then(|text| text.trim().parse().ok());
        let is_recorded = |pid| matches!(Collector::find(pid), Ok(Some(_)));
        let path = match pid.filter(|&pid| !self.target.is_file() || is_recorded(pid)) {
            Some(pid) => Collector::trace_of(pid)?,
            None => self.target,
        };
        let live = LiveTrace::open(&path, Arc::new(drop))?;
        ensure!(stdout().is_terminal(), "top needs a terminal; `heaptrace report` prints text");
        top::run(live, self.sites.corrections())
    }
}
