//! Adds a record to a stored trace, and types to its graphs.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::backing::Backing;
use super::compaction::Source;
use super::{
    Graph, Hides, PackedGraph, Reader, Record, Replacement, Trace, Writer, lock_for_writing,
};
use crate::system::content::Content;
use crate::system::files::is_at;

/// Changes a graph, and returns the names of its types that the trace lacks.
pub type Retype<'a> = &'a mut dyn FnMut(&mut Graph) -> Result<Vec<String>>;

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
    pub fn append(self, record: Record, mut retype: Option<Retype>, output: &Path) -> Result<()> {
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
        // New types are numbered after all the old ones, so those are written together.
        let (mut types, mut parts) = (Some(self.trace.types.split_at(1).1.to_vec()), Vec::new());
        Source::new(&self.file)?.each(|record| {
            let mut records = Vec::from_iter(added.take_if(|_| matches!(record, Record::End(_))));
            match (record, &mut retype) {
                (Record::Types(_), Some(_)) => records.extend(types.take().map(Record::Types)),
                (Record::GraphPart(part), Some(_)) => parts.push(part),
                (Record::Graph(mut info), Some(retype)) => {
                    let packed = PackedGraph::from_parts(info.clone(), parts.drain(..));
                    let mut graph = packed.unpack_from(&Backing::default(), Some)?;
                    let fields = graph.fields.len();
                    records.push(Record::Types(retype(&mut graph)?));
                    info.blind_spots
                        .retain(|it| it.hides != Hides::Types || graph.fields.len() == fields);
                    records.splice(..0, types.take().map(Record::Types));
                    records.extend(PackedGraph::new(info, &graph).into_records());
                }
                (record, _) => records.push(record),
            }
            Ok(records.iter().try_for_each(|it| writer.write(it))?)
        })?;
        added.iter().try_for_each(|added| writer.write(added))?;
        writer.flush()?;
        Ok(copy.commit_as(&output)?)
    }
}
