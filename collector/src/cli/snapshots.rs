//! `heaptrace snapshots`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use nix::sys::stat::{Mode, umask};

use super::arguments::Reading;
use super::output::{print_json, print_page};
use super::{arguments, tell};
use crate::analysis::{Moment, Query, Selection};
use crate::present::report;
use crate::present::terminal::Page;
use crate::process::procfs::lock_holder;
use crate::session::control::{Collector, Request};
use crate::system::destination;
use crate::system::files::is_at;
use crate::trace::compaction::{Source, snapshots};
use crate::trace::{Replacement, Snapshot, Trace, lock_for_writing};

/// How many snapshots fit into one request, whatever their names.
const BATCH: usize = 100;

#[derive(Args)]
pub struct Snapshots {
    /// Print the list as JSON
    #[arg(long, group = "action")]
    json: bool,
    /// Copy this snapshot, its graphs and the history before it into a trace of its own
    #[arg(long, value_name = "SNAPSHOT", group = "action", requires = "output")]
    extract: Option<String>,
    /// The trace that --extract writes
    #[arg(short, long, value_name = "FILE", requires = "extract")]
    output: Option<PathBuf>,
    /// Remove this snapshot and its graphs from the trace; may be repeated
    #[arg(long, value_name = "SNAPSHOT", group = "action")]
    delete: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

impl Snapshots {
    pub fn run(self) -> Result<()> {
        let path = &self.reading.trace;
        if self.extract.is_none() && self.delete.is_empty() {
            return self.reading.with(|selection| self.list(selection));
        }
        let Query { at, filter } = self.reading.filters.query()?;
        ensure!(
            at == Moment::End && filter.pids.is_empty() && !filter.divides_processes(),
            "--at and the filters apply to the list, not to --extract or --delete"
        );
        let trace = arguments::open(&self.reading.trace)?;
        if let (Some(name), Some(output)) = (&self.extract, &self.output) {
            self.reading.protect_from(Some(output))?;
            let snapshot = find(&trace, name)?;
            let graphs = trace.graphs.iter().filter(|it| snapshot.owns(&it.info)).count();
            let source = Source::new(&File::open(path)?)?;
            // As private as any other trace.
            umask(Mode::S_IRWXG | Mode::S_IRWXO);
            destination::write_trace_to(output, |to| {
                snapshots::extract(&source, to, snapshot, graphs)
            })?;
            tell(&format!("wrote snapshot {} to {}", describe(snapshot), output.display()));
            return Ok(());
        }
        let chosen = self.delete.iter().map(|name| find_only(&trace, name).cloned());
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        (chosen.chunks(BATCH).try_for_each(|batch| delete(path, batch)))
            .with_context(|| format!("can't delete from {}", path.display()))?;
        chosen.iter().for_each(|it| tell(&format!("deleted snapshot {}", describe(it))));
        Ok(())
    }

    fn list(&self, selection: &Selection) -> Result<()> {
        if self.json {
            return print_json(selection, report::snapshots::json(selection));
        }
        let mut page = Page::stdout();
        if let Some(last) = report::snapshots::write(&mut page, selection) {
            page.suggest("report", &self.reading.trace, format!("--at {last}"));
        }
        print_page(selection, page)
    }
}

fn describe(snapshot: &Snapshot) -> String {
    format!("{} (id {})", snapshot.name, snapshot.id)
}

fn find<'t>(trace: &'t Trace, name: &str) -> Result<&'t Snapshot> {
    (trace.snapshot(name.trim())).with_context(|| {
        format!("the trace has no snapshot named '{name}'; `snapshots` lists them")
    })
}

/// Elsewhere a name means the latest snapshot that has it, but a wrong guess here can't be undone.
fn find_only<'t>(trace: &'t Trace, name: &str) -> Result<&'t Snapshot> {
    let count = trace.snapshots.iter().filter(|it| it.name == name.trim()).count();
    ensure!(count <= 1, "{count} snapshots are named '{name}'; give an id from `snapshots`");
    find(trace, name)
}

/// Only the holder of the lock may rewrite a trace: we, or else the collector, which is then asked.
fn delete(path: &Path, chosen: &[Snapshot]) -> Result<()> {
    if let Some(old) = lock_for_writing(path, || File::open(path))? {
        let new = Replacement::begin(&old)?;
        snapshots::delete(&Source::new(&old)?, &new.file, chosen)?;
        return Ok(new.commit(&old)?);
    }
    let old = File::open(path)?;
    let holder = lock_holder(&old).or_else(|| lock_holder(&File::open(path).ok()?));
    let Some(collector) = holder.map(Collector::find).transpose()?.flatten() else {
        bail!("it is being written, by a process that can't be reached from here");
    };
    collector.ask(&Request::DeleteSnapshots(chosen.to_vec()), drop)?;
    ensure!(!is_at(&old, path), "the collector that answered writes another trace");
    Ok(())
}
