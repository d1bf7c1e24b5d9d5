//! `heaptrace export`

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::reading::Reading;
use crate::analysis::Metric;
use crate::export::{folded, hp, massif, pprof, xdk};
use crate::output;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Folded stacks, for flamegraph.pl and speedscope
    Folded,
    /// A heap profile with all four metrics, for pprof
    Pprof,
    /// Live bytes over time with call trees, for ms_print
    Massif,
    /// Live bytes over time in bands, for hp2ps
    Hp,
    /// The five streams as CSV files, in the folder that -o names
    Xdk,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Bands {
    Site,
    Type,
}

#[derive(Args)]
pub struct Export {
    /// The format to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// What to measure
    #[arg(long, value_enum, default_value = "live-bytes", ignore_case = true)]
    metric: Metric,
    /// What the bands of the hp format are
    #[arg(long, value_enum, default_value = "site", ignore_case = true)]
    by: Bands,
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
        self.check()?;
        self.reading.with(|selection| {
            let write =
                |format: &dyn Fn(&mut dyn Write) -> Result<()>| output::write_to(path, format);
            match (self.format, self.by) {
                (Format::Folded, _) => write(&|out| folded::write(selection, self.metric, out)),
                (Format::Pprof, _) => write(&|out| pprof::write(selection, self.metric, out)),
                (Format::Massif, _) => write(&|out| massif::write(selection, out)),
                (Format::Hp, Bands::Site) => write(&|out| hp::by_site(selection, out)),
                (Format::Hp, Bands::Type) => write(&|out| hp::by_type(selection, out)),
                (Format::Xdk, _) => {
                    let folder =
                        path.context("xdk is five files; name a folder for them with -o")?;
                    xdk::write(selection, folder)
                        .with_context(|| format!("can't write to the folder {}", folder.display()))
                }
            }?;
            super::reading::tell_caveats(selection);
            Ok(ExitCode::SUCCESS)
        })
    }

    /// Refuses what the format can't do, rather than writing something else.
    fn check(&self) -> Result<()> {
        ensure!(
            self.metric == Metric::LiveBytes || !matches!(self.format, Format::Massif | Format::Hp),
            "this format holds live bytes only; folded and pprof have the other metrics"
        );
        ensure!(self.by == Bands::Site || self.format == Format::Hp, "--by needs --format hp");
        ensure!(
            self.format != Format::Pprof || self.output.is_some() || !stdout().is_terminal(),
            "a pprof profile is binary; name a file for it with -o"
        );
        Ok(())
    }
}
