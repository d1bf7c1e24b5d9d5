//! The five streams as CSV files in a folder.
//!
//! The files take their names only when all are whole, so a failure leaves an older export alone.

use std::borrow::Cow;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use tempfile::NamedTempFile;

use super::labels;
use crate::analysis::{Estimate, Selection};
use crate::present::streams::{RetentionRow, SymbolRow, replay};
use crate::system::content::Content;

const ESTIMATES: &str = "estimates.csv";

pub fn write(selection: &Selection, folder: &Path) -> Result<()> {
    selection.profile.check_stack_volume()?;
    fs::create_dir_all(folder)?;
    let create = |name| CsvFile::new(folder, name);
    let (mut symbols, mut frames) = (create("symbols.csv")?, create("frames.csv")?);
    let (mut types, mut chunks) = (create("types.csv")?, create("chunks.csv")?);
    let mut retentions = create("retentions.csv")?;
    replay(selection, |emission| {
        symbols.add(emission.symbols.iter().map(|row| {
            let SymbolRow { id, function_id, name, source, line, column } = row;
            (id, function_id, as_text(name), as_text(source), line, column)
        }))?;
        frames.add(&emission.frames)?;
        types.add(emission.types.iter().map(|row| (row.id, as_text(&row.name))))?;
        retentions.add(emission.retentions.iter().map(retention))?;
        let rows = emission.chunks.iter();
        chunks.add(rows.map(|it| (it.begin, it.end, it.stack_id, it.type_id, it.bytes, it.objects)))
    })?;

    let mut files = vec![symbols, frames, types, chunks, retentions];
    if selection.sample_bytes().is_some() {
        files.push(estimates(selection, create(ESTIMATES)?)?);
    }
    selection.trace.check_reads()?;
    files.iter_mut().try_for_each(|file| file.rows.flush())?;
    let estimates = folder.join(ESTIMATES);
    _ = Content::Sheet.check_replaces(&estimates).and_then(|()| fs::remove_file(estimates));
    files.into_iter().try_for_each(CsvFile::persist)
}

fn retention(row: &RetentionRow) -> impl Serialize {
    let births: Vec<_> = row.births.iter().map(|it| (it.birth, it.count)).collect();
    let retainers: Vec<_> = (row.retainers.iter())
        .map(|it| (it.retainer_stack_id, it.retainer_type_id, as_text(&it.field)))
        .collect();
    (row.time, row.stack_id, row.type_id, row.n, births, retainers)
}

fn estimates(selection: &Selection, mut file: CsvFile) -> Result<CsvFile> {
    file.add([["site", "name", "metric", "estimate", "low", "high"]])?;
    for (site, figures) in selection.site_sums() {
        let name = labels::site(selection, site);
        file.add(labels::estimates(selection, &figures).map(
            |(metric, Estimate { value, low, high })| {
                (site.number(), as_text(&name), metric, value, low, high)
            },
        ))?;
    }
    Ok(file)
}

/// Keeps a spreadsheet from taking a name for a formula.
fn as_text(text: &str) -> Cow<'_, str> {
    match text.starts_with(['=', '+', '-', '@', '\'', '\t', '\r']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// A temporary file that takes the name `path` when it is complete.
struct CsvFile {
    path: PathBuf,
    rows: csv::Writer<NamedTempFile>,
}

impl CsvFile {
    fn new(folder: &Path, name: &str) -> Result<Self> {
        Content::Sheet.check_replaces(&folder.join(name)).context(name.to_owned())?;
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        let rows = csv::WriterBuilder::new().has_headers(false).flexible(true).from_writer(file);
        Ok(Self { path: folder.join(name), rows })
    }

    fn add(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        Ok(rows.into_iter().try_for_each(|row| self.rows.serialize(row))?)
    }

    fn persist(self) -> Result<()> {
        self.rows.into_inner()?.persist(self.path)?;
        Ok(())
    }
}
