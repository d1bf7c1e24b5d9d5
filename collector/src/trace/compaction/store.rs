//! The file of a running recording. Records are appended to it, while another thread may be
//! writing its replacement.
//!
//! The file never passes its size limit: blocks that would take it there wait in memory, and the
//! next rewrite takes them in.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

use super::limits::ReadCost;
use super::plan::Detail;
use super::rollup::roll_up;
use super::{Limits, Source, snapshots};
use crate::system::files::{current_path, is_at};
use crate::trace::{Notice, Record, Replacement, Snapshot, Time, Writer};

type Notify = Box<dyn FnOnce() + Send>;
type Answer = Box<dyn FnOnce(Result<()>) + Send>;

const TOO_SMALL: &str = "the trace is larger than --max-size, which is too small even for its \
                         stacks, names, snapshots and totals";

pub struct CompactingWriter {
    writer: Writer<Vec<u8>>,
    output: Output,
    limits: Limits,
    cost: ReadCost,
    now: Time,
    /// The size and the cost at which the next rollup starts.
    due: (u64, ReadCost),
    detail: Detail,
    job: Option<Job>,
    deletions: VecDeque<(Vec<Snapshot>, Answer)>,
    /// Called once the pending blocks are in the file.
    waiting: Vec<Notify>,
    /// A rewrite must not start between the parts of a graph.
    is_inside_graph: bool,
    ended: bool,
    /// The warnings that have been written, so that none is repeated.
    warnings: Vec<String>,
}

/// What has been written: the file, and the pending blocks that would take it past `limit`.
struct Output {
    written: Source,
    limit: u64,
}

impl Output {
    fn append(&mut self, blocks: &[u8]) -> io::Result<()> {
        let Source { file, length, pending } = &mut self.written;
        if pending.is_empty() && *length + blocks.len() as u64 <= self.limit {
            *length += blocks.len() as u64;
            return file.write_all(blocks);
        }
        pending.extend(blocks);
        Ok(())
    }
}

/// A running rewrite, and what has been written since it began.
struct Job {
    thread: JoinHandle<Result<Rewritten>>,
    /// The length of each batch of blocks. They are read back from the old file.
    batches: Vec<usize>,
    cost: ReadCost,
    waiting: Vec<Notify>,
    /// `None` for a rollup.
    answer: Option<Answer>,
}

/// The new file. After a rollup, also its cost and the detail that the next rollup tries first.
type Rewritten = (Replacement, Option<(ReadCost, Detail)>);

impl CompactingWriter {
    /// `file` is empty. If it is no regular file, nothing is ever rewritten.
    pub fn new(file: File, limits: Limits) -> io::Result<Self> {
        let limit = limits.max_size.unwrap_or(u64::MAX);
        let due = match file.metadata()?.is_file() {
            true => ReadCost { rows: limits.rows, graph_bytes: limits.graph_bytes },
            false => ReadCost { rows: u64::MAX, graph_bytes: u64::MAX },
        };
        Ok(Self {
            writer: Writer::new(Vec::new())?,
            output: Output { written: Source { file, length: 0, pending: Vec::new() }, limit },
            limits,
            cost: ReadCost::default(),
            now: Time(0),
            due: (limit - limit / 8, due),
            detail: Detail::FINEST,
            job: None,
            deletions: VecDeque::new(),
            waiting: Vec::new(),
            is_inside_graph: false,
            ended: false,
            warnings: Vec::new(),
        })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        match record {
            Record::Bucket(bucket) => self.now = bucket.span.end,
            Record::GraphPart(_) => self.is_inside_graph = true,
            Record::Graph(_) => self.is_inside_graph = false,
            Record::End(_) => (self.ended, self.is_inside_graph) = (true, false),
            _ => {}
        }
        self.cost.add(record);
        self.job.iter_mut().for_each(|job| job.cost.add(record));
        self.writer.write(record)?;
        self.append()
    }

    /// Closes the current block, and starts or completes a rewrite. Never waits for one.
    pub fn flush(&mut self) -> io::Result<()> {
        if let Some(job) = self.job.take_if(|job| job.thread.is_finished()) {
            self.complete(job)?;
        }
        self.writer.flush()?;
        self.append()?;
        if self.job.is_some() || self.is_inside_graph {
            return Ok(());
        }
        let (written, (size, cost)) = (&self.output.written, self.due);
        let is_slow = self.cost.rows > cost.rows || self.cost.graph_bytes > cost.graph_bytes;
        let is_large = !written.pending.is_empty() || written.length > size;
        if is_large || (is_slow && self.now >= self.limits.grace && !self.ended) {
            return self.start(None);
        }
        self.deletions.pop_front().map_or(Ok(()), |deletion| self.start(Some(deletion)))
    }

    /// Whether [`Self::flush`] should be called again soon, even with nothing to write.
    pub fn is_busy(&self) -> bool {
        self.job.is_some()
    }

    /// Where the file that was opened as `path` is now. `None` if it has been deleted.
    pub fn place(&self, path: &Path) -> Option<PathBuf> {
        let file = &self.output.written.file;
        let has_left = file.metadata().is_ok_and(|it| it.is_file()) && !is_at(file, path);
        if has_left { current_path(file).ok() } else { Some(path.to_owned()) }
    }

    /// Calls `notify` once all records so far are in the file.
    pub fn once_readable(&mut self, notify: Notify) -> io::Result<()> {
        self.writer.flush()?;
        self.append()?;
        match self.output.written.pending.is_empty() {
            true => notify(),
            false => self.waiting.push(notify),
        }
        self.flush()
    }

    /// Calls `answer` once the file is without these snapshots.
    pub fn delete(&mut self, snapshots: Vec<Snapshot>, answer: Answer) -> io::Result<()> {
        self.deletions.push_back((snapshots, answer));
        self.flush()
    }

    /// Flushes, and waits until no rewrite is running or due.
    pub fn settle(&mut self) -> io::Result<()> {
        self.flush()?;
        while let Some(job) = self.job.take() {
            self.complete(job)?;
            self.flush()?;
        }
        Ok(())
    }

    /// Returns a warning if the file is larger than was asked.
    pub fn finish(mut self) -> io::Result<Option<String>> {
        self.due.0 = self.limits.max_size.unwrap_or(u64::MAX);
        self.settle()?;
        let is_over = self.limits.max_size.is_some_and(|size| self.output.written.length > size);
        Ok(is_over.then(|| TOO_SMALL.into()))
    }

    fn append(&mut self) -> io::Result<()> {
        if self.writer.output().is_empty() {
            return Ok(());
        }
        let blocks = std::mem::take(self.writer.output());
        self.output.append(&blocks)?;
        if let Some(job) = &mut self.job {
            job.batches.push(blocks.len());
        }
        Ok(())
    }

    /// Starts a rewrite: the deletion if one is given, or else a rollup.
    fn start(&mut self, deletion: Option<(Vec<Snapshot>, Answer)>) -> io::Result<()> {
        let Source { file, length, pending } = &self.output.written;
        let source = Source { file: file.try_clone()?, length: *length, pending: pending.clone() };
        let (limits, detail) = (self.limits, self.detail);
        let (deleted, answer) = deletion.unzip();
        let work = move || {
            let new = Replacement::begin(&source.file)?;
            let outcome = match deleted {
                Some(deleted) => snapshots::delete(&source, &new.file, &deleted).map(|()| None),
                None => roll_up(&source, &new.file, &limits, detail).map(Some),
            }?;
            // The commit then has little to wait for.
            new.file.sync_data()?;
            Ok((new, outcome))
        };
        self.job = Some(Job {
            thread: thread::Builder::new().name("rewriter".into()).spawn(work)?,
            batches: Vec::new(),
            cost: ReadCost::default(),
            waiting: std::mem::take(&mut self.waiting),
            answer,
        });
        Ok(())
    }

    fn complete(&mut self, job: Job) -> io::Result<()> {
        let rewritten = job.thread.join().unwrap_or_else(|_| Err(anyhow!("the rewrite failed")));
        let outcome = rewritten.and_then(|it| Ok(self.switch(it, &job.batches, job.cost)?));
        match (job.answer, outcome) {
            (Some(answer), outcome) => answer(outcome),
            (None, Ok(())) => {}
            (None, Err(error)) if self.limits.max_size.is_some() => {
                return Err(io::Error::other(format!("can't keep it within --max-size: {error}")));
            }
            (None, Err(error)) => {
                self.postpone(self.cost);
                let text = format!("the trace can't be compacted ({error}), so it grows with time");
                self.warn(text)?;
            }
        }
        if self.output.limit > self.limits.max_size.unwrap_or(u64::MAX) {
            self.warn(TOO_SMALL.into())?;
        }
        let later =
            self.output.written.pending.is_empty().then(|| std::mem::take(&mut self.waiting));
        job.waiting.into_iter().chain(later.into_iter().flatten()).for_each(|notify| notify());
        Ok(())
    }

    /// Adds to the new file what came meanwhile, and puts it in the old one's place.
    fn switch(&mut self, new: Rewritten, batches: &[usize], later: ReadCost) -> io::Result<()> {
        let (new, rollup) = new;
        let written = Source::new(&new.file)?;
        let length = written.length;
        let limit = match self.limits.max_size {
            None => u64::MAX,
            Some(size) if length <= size - size / 16 => size,
            // Without room to grow, every block would cause a rewrite.
            Some(_) => length + length / 4,
        };
        let (old, mut output) = (&self.output.written, Output { written, limit });
        let mut recent = old.bytes_from(old.size() - batches.iter().sum::<usize>() as u64)?;
        for &length in batches {
            let mut blocks = vec![0; length];
            recent.read_exact(&mut blocks)?;
            output.append(&blocks)?;
        }
        drop(recent);
        new.commit(&old.file)?;
        self.output = output;
        self.due.0 = limit - (limit - length) / 4;
        if let Some((cost, detail)) = rollup {
            self.postpone(cost);
            let (rows, graph_bytes) =
                (cost.rows + later.rows, cost.graph_bytes + later.graph_bytes);
            (self.cost, self.detail) = (ReadCost { rows, graph_bytes }, detail);
        }
        Ok(())
    }

    /// Delays the next rollup until the trace is twice what this one had to leave.
    fn postpone(&mut self, cost: ReadCost) {
        self.due.1 = ReadCost {
            rows: self.limits.rows.max(2 * cost.rows),
            graph_bytes: self.limits.graph_bytes.max(2 * cost.graph_bytes),
        };
    }

    fn warn(&mut self, text: String) -> io::Result<()> {
        if self.ended || self.warnings.contains(&text) {
            return Ok(());
        }
        self.warnings.push(text.clone());
        self.write(&Record::Notice(Notice::Warning(text)))
    }
}
