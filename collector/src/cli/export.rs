//! `heaptrace export`

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::arguments::Reading;
use super::tell;
use crate::analysis::{Metric, Selection};
use crate::present::export::{devtools, folded, hp, massif, pprof, xdk};
use crate::present::report::heap::intro;
use crate::present::report::places::process;
use crate::present::report::warnings;
use crate::present::terminal::units;
use crate::system::destination;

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
    /// A heap graph, for the Memory panel of Chrome DevTools
    Heapsnapshot,
    /// The same, with allocation stacks and a timeline
    Heaptimeline,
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
    pub fn run(self) -> Result<()> {
        let path = self.output.as_deref();
        self.reading.protect_from(path)?;
        self.check()?;
        self.reading.with(|selection| {
            let write = |format: &dyn Fn(&mut dyn Write) -> Result<()>| {
                destination::write_to(path, |out| selection.checked(format(out)?))
            };
            match (self.format, self.by) {
                (Format::Folded, _) => write(&|out| folded::write(selection, self.metric, out)),
                (Format::Pprof, _) => write(&|out| pprof::write(selection, self.metric, out)),
                (Format::Massif, _) => write(&|out| massif::write(selection, out)),
                (Format::Hp, Bands::Site) => write(&|out| hp::by_site(selection, out)),
                (Format::Hp, Bands::Type) => write(&|out| hp::by_type(selection, out)),
                (Format::Heapsnapshot | Format::Heaptimeline, _) => self.write_graph(selection),
                (Format::Xdk, _) => {
                    let folder =
                        path.context("xdk is five files; name a folder for them with -o")?;
                    xdk::write(selection, folder)
                        .with_context(|| format!("can't write to the folder {}", folder.display()))
                }
            }?;
            tell_caveats(selection);
            if self.format == Format::Folded {
                folded::intervals(selection, self.metric).iter().for_each(|line| tell(line));
            }
            Ok(())
        })
    }

    /// A snapshot holds one process, so it is the one with the most memory.
    fn write_graph(&self, selection: &Selection) -> Result<()> {
        let graphs = selection.graphs()?;
        let mut notes = intro::caveats(&graphs);
        notes.extend(intro::larger_graph(&graphs));
        let (graph, timeline) = (graphs.largest(), self.format == Format::Heaptimeline);
        notes.extend((graphs.chosen.len() > 1).then(|| {
            let process = process(selection.trace, graph.info.process);
            format!("this is the graph of {process}, the largest; --pid picks another process")
        }));
        let _progress = crate::system::progress::Progress::new("writing the heap graph");
        let write = |out: &mut dyn Write| {
            selection.checked(devtools::write(selection, graph, timeline, out)?)
        };
        destination::write_to(self.output.as_deref(), write)?;
        notes.iter().for_each(|note| tell(note));
        Ok(())
    }

    /// Refuses what the format can't do, rather than writing something else.
    fn check(&self) -> Result<()> {
        ensure!(
            self.metric == Metric::LiveBytes
                || matches!(self.format, Format::Folded | Format::Pprof | Format::Xdk),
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

/// The formats have no place to say that figures are estimates, or that events are missing.
fn tell_caveats(selection: &Selection) {
    if let Some(bytes) = selection.sample_bytes() {
        tell(&format!(
            "the figures are estimates from one sample per {}; `report` gives their 95% intervals",
            units::bytes(bytes)
        ));
    }
    for gap in selection.gaps_in_counts() {
        tell(&warnings::sentence(selection.trace, &gap));
    }
}
