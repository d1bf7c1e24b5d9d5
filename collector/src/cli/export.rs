//! `heaptrace export`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::reading::Reading;
use crate::analysis::Metric;
use crate::export::folded;
use crate::output;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Folded stacks, for flamegraph.pl and speedscope
    Folded,
}

#[derive(Args)]
pub struct Export {
    /// The format to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// What to measure
    #[arg(long, value_enum, default_value = "live-bytes", ignore_case = true)]
    metric: Metric,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let path = self.output.as_deref();
        self.reading.protect_from(path)?;
        self.reading.with(|selection| {
            output::write_to(path, |output| match self.format {
                Format::Folded => folded::write(selection, self.metric, output),
            })?;
            super::reading::tell_caveats(selection);
            Ok(ExitCode::SUCCESS)
        })
    }
}
