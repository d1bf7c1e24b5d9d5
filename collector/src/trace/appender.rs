//! Adds a record to a stored trace.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::compaction::Source;
use super::{Reader, Record, Replacement, Trace, Writer, lock_for_writing};
use crate::system::content::Content;
use crate::system::files::is_at;

/// A finished trace, with a shared lock that keeps collectors from writing it.
pub struct TraceAppender {
    file: File,
    pub trace: Trace,
}

impl TraceAppender {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            bail!("it is still being recorded");
        }
        let trace = Trace::load(&mut Reader::new(&file)?, Some(file.try_clone()?))?;
        if let Some(damage) = &trace.damage {
            bail!("it is damaged ({damage}), and a new file would lose what follows");
        }
        Ok(Self { file, trace })
    }

    /// Copies all records to `output`, which may be the trace's own path, and adds one before the end.
    pub fn append(self, record: Record, output: &Path) -> Result<()> {
        let output = output.canonicalize().or_else(|_| std::path::absolute(output))?;
        ensure!(!output.exists() || output.is_file(), "it is not a plain file");
        Content::Trace.check_replaces(&output)?;
        let copy = if is_at(&self.file, &output) {
            let lock = lock_for_writing(&output, || self.file.try_clone())?;
            ensure!(lock.is_some(), "another command is changing it");
            Replacement::begin(&self.file)?
        } else {
            Replacement::begin_in(output.parent().context("it has no folder")?, &self.file)?
        };
        let (mut writer, mut added) = (Writer::new(&copy.file)?, Some(record));
        Source::new(&self.file)?.each(|record| {
            let before = added.take_if(|_| matches!(record, Record::End(_)));
            Ok(before.iter().chain([&record]).try_for_each(|it| writer.write(it))?)
        })?;
        added.iter().try_for_each(|added| writer.write(added))?;
        writer.flush()?;
        Ok(copy.commit_as(&output)?)
    }
}
