//! The streams as JSON Lines while recording, written by a thread of their own.
//!
//! The recording never waits for them. Records queue up while the reader is slow or names are
//! still being looked up, and past a limit the stream is closed.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use nix::sys::signal::{SigSet, Signal};

use super::encoder::Encoder;
use super::file::{FINAL_WAIT, Status, StreamFile};
use super::order::{EndsAfterGraphs, Message};
use crate::analysis::RunningDefinitions;
use crate::trace::Record::{Bucket, Graph, GraphPart, ProcessEnd};
use crate::trace::{Follower, Location, PackedGraph, ProcessId, Record};

/// About how many bytes of records may wait.
const BACKLOG_LIMIT: usize = 32 << 20;

pub struct LiveStream {
    path: PathBuf,
    /// `None` once nothing more will be sent.
    records: Option<Sender<Message>>,
    status: Arc<Status>,
    /// Disconnects when the writing thread ends.
    running: Receiver<()>,
    warned: bool,
}

impl LiveStream {
    /// An existing file keeps its content until the first record.
    pub fn start(path: PathBuf) -> Result<Self> {
        let status = Arc::<Status>::default();
        let file = StreamFile::open(&path, Arc::clone(&status))
            .with_context(|| format!("can't write the stream to {}", path.display()))?;
        let (records, inbox) = crossbeam_channel::unbounded();
        let (alive, running) = crossbeam_channel::bounded(0);
        let shared = Arc::clone(&status);
        std::thread::Builder::new().name("stream".into()).spawn(move || {
            let _alive = alive;
            _ = SigSet::from(Signal::SIGPIPE).thread_block();
            if let Err(error) = write_all(&inbox, file, &shared.backlog) {
                _ = shared.failure.set(error.to_string());
            }
        })?;
        Ok(Self { path, records: Some(records), status, running, warned: false })
    }

    fn stop(&mut self) {
        self.records = None;
        // The thread gives up on a reader by itself, but not on a file system that hangs.
        if self.status.ended.set(Instant::now()).is_ok()
            && self.running.recv_timeout(2 * FINAL_WAIT) == Err(RecvTimeoutError::Timeout)
        {
            _ = self.status.failure.set("writing it took too long".into());
        }
    }
}

impl Follower for LiveStream {
    fn push(&mut self, record: &Record) {
        if self.status.failure.get().is_some() {
            self.records = None;
        } else if self.status.backlog.fetch_add(queued_size(record), Relaxed) > BACKLOG_LIMIT {
            _ = self.status.failure.set("its reader fell behind".into());
        } else if let Some(records) = &self.records {
            _ = records.send(Message::Record(record.clone()));
        }
    }

    fn expect_graphs(&mut self, processes: &[ProcessId]) {
        self.records.iter().for_each(|it| _ = it.send(Message::ExpectGraphs(processes.to_vec())));
    }

    fn warning(&mut self) -> Option<String> {
        let cause = self.status.failure.get()?;
        (!std::mem::replace(&mut self.warned, true))
            .then(|| format!("the stream {} was closed early: {cause}", self.path.display()))
    }

    fn finish(mut self: Box<Self>) -> Option<String> {
        self.stop();
        self.warning()
    }
}

impl Drop for LiveStream {
    fn drop(&mut self) {
        self.stop();
    }
}

/// About how many bytes a record counts for while it waits.
fn queued_size(record: &Record) -> usize {
    256 + match record {
        Bucket(bucket) => {
            let tallies = size_of_val(&bucket.sizes[..]) + size_of_val(&bucket.lifetimes[..]);
            size_of_val(&bucket.births[..]) + size_of_val(&bucket.deaths[..]) + tallies
        }
        ProcessEnd(end) => size_of_val(&end.live[..]),
        // A graph comes all at once, so it must fit however quick the reader is. This is less
        // than a part's size, and lets graphs of 100 million blocks through.
        GraphPart(_) => 4 << 10,
        _ => 0,
    }
}

fn write_all(inbox: &Receiver<Message>, mut file: StreamFile, backlog: &AtomicUsize) -> Result<()> {
    let Ok(first) = inbox.recv() else { return Ok(()) };
    file.begin()?;
    let mut output = BufWriter::with_capacity(64 << 10, file);
    let mut order = EndsAfterGraphs::default();
    let records = std::iter::once(first).chain(inbox).flat_map(|message| order.pass(message));
    let written = encode(records, &mut output, backlog);
    // Dropping the buffer would flush it, and so wait once more for a reader that has failed.
    drop(output.into_parts());
    written
}

fn encode(
    records: impl Iterator<Item = Record>,
    output: &mut impl Write,
    backlog: &AtomicUsize,
) -> Result<()> {
    let (mut running, mut encoder) = (RunningDefinitions::default(), Encoder::default());
    // The records that wait for names, each with the number of locations that must have one first.
    let mut held = VecDeque::new();
    let (mut named, mut parts) = (0, Vec::new());
    for record in records.map(Some).chain([None]) {
        match record {
            Some(event @ (Bucket(_) | ProcessEnd(_) | GraphPart(_) | Graph(_))) => {
                held.push_back((running.trace.locations.len(), event));
            }
            Some(definition) => {
                backlog.fetch_sub(queued_size(&definition), Relaxed);
                running.define(definition)?;
            }
            // No more names will come.
            None => named = running.trace.locations.len(),
        }
        let trace = &running.trace;
        named += (trace.locations.iter().zip(trace.symbols.iter()).skip(named))
            .take_while(|(at, symbols)| symbols.is_some() || matches!(at, Location::Pseudo(_)))
            .count();
        while let Some((_, event)) = held.pop_front_if(|(needed, _)| *needed <= named) {
            let queued_size = queued_size(&event);
            let emissions = match event {
                Bucket(bucket) => encoder.bucket(&running, &bucket, |_| true),
                ProcessEnd(end) => {
                    let earlier = running.trace.earlier.iter();
                    let emission = encoder.process_end(&running, &end, earlier, |_| true);
                    running.forget(end.process);
                    vec![emission]
                }
                GraphPart(part) => {
                    parts.push(part);
                    Vec::new()
                }
                Graph(info) => {
                    let parts = std::mem::take(&mut parts);
                    vec![encoder.graph(&running, &PackedGraph::from_parts(info, parts), |_| true)?]
                }
                _ => Vec::new(),
            };
            for emission in emissions {
                serde_json::to_writer(&mut *output, &emission).map_err(std::io::Error::from)?;
                output.write_all(b"\n")?;
            }
            output.flush()?;
            backlog.fetch_sub(queued_size, Relaxed);
        }
    }
    Ok(())
}
