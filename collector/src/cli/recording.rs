//! What the commands that record have in common: setting a recorder up, and the summary.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use heaptrace_shared::session::Session;

use super::arguments::RecordArgs;
use super::tell;
use crate::analysis::Corrections;
use crate::present::streams::LiveStream;
use crate::process::cgroup::free_bytes;
use crate::record::{Options, Outcome, Recorder, RecorderHandle, Root, Sink};
use crate::session::{PausedSession, Recording, Sockets, TraceFile};
use crate::system::files::raise_descriptor_limit;
use crate::system::progress::Progress;
use crate::system::spill;
use crate::trace::compaction::{CompactingWriter, Limits};
use crate::trace::secrets::mask_command;
use crate::trace::{Follower, InMemoryCopy, Reader, Start, Trace, program_name};

/// What the collector of a program that is being started will do.
pub enum Work {
    Wait(PausedSession),
    Record(Box<Prepared>, Sockets),
}

impl Work {
    /// Also returns the session that the program is to connect to.
    pub fn new(
        arguments: &RecordArgs,
        root: Root,
        command: Vec<String>,
        handle: &Arc<RecorderHandle>,
    ) -> Result<(Self, Session)> {
        let mut sockets = Sockets::bind(&arguments.options())?;
        sockets.listener.session.paused = arguments.paused;
        let session = sockets.listener.session;
        let work = if arguments.paused {
            arguments.tell_of_idle_options();
            let output = arguments.chosen_output();
            Self::Wait(PausedSession::new(sockets, handle.clone(), root.pid, output)?)
        } else {
            Self::Record(Prepared::new(arguments, root, command)?.into(), sockets)
        };
        Ok((work, session))
    }
}

/// A recording whose outputs are known to be writable, and have not been touched yet.
pub struct Prepared {
    trace: TraceFile,
    followers: Vec<Box<dyn Follower>>,
    options: Options,
    root: Root,
    command: Vec<String>,
    corrections: Corrections,
}

impl Prepared {
    pub fn new(arguments: &RecordArgs, root: Root, command: Vec<String>) -> Result<Self> {
        let options = arguments.options();
        let command = mask_command(&command);
        // Each traced process takes two descriptors.
        raise_descriptor_limit();
        let name = program_name(&command, &root.program, options.attached);
        let trace = TraceFile::claim(&options.output, name, root.pid)?;
        spill::offer_folder(&trace.path);
        let is_trace = |stream: &Path| {
            stream.is_file() && stream.canonicalize().ok() == trace.path.canonicalize().ok()
        };
        anyhow::ensure!(
            !options.stream.as_deref().is_some_and(is_trace),
            "the stream and the trace can't both go to {:?}",
            trace.path
        );
        anyhow::ensure!(
            options.max_size.is_none() || trace.path.is_file(),
            "--max-size rewrites the trace, so {:?} must be a plain file",
            trace.path
        );
        let mut followers = Vec::<Box<dyn Follower>>::new();
        if let Some(path) = &options.stream {
            followers.push(Box::new(LiveStream::start(path.clone())?));
        }
        let (corrections, publishing) =
            (arguments.sites.corrections(), arguments.publishing.clone());
        if let Some(publisher) = publishing.start(name, arguments.quiet, corrections.clone())? {
            followers.push(Box::new(publisher));
        }
        Ok(Self { trace, followers, options, root, command, corrections })
    }

    /// Replaces what the trace file held.
    pub fn start(
        mut self,
        sockets: Sockets,
        handle: Arc<RecorderHandle>,
    ) -> Result<(Recording, Written)> {
        let start = Start {
            version: env!("CARGO_PKG_VERSION").into(),
            unix_millis: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            pid: self.root.pid,
            command: self.command,
            attached: self.options.attached,
            sample_bytes: self.options.sample_bytes,
            max_depth: self.options.max_depth as u32,
        };
        let in_memory = InMemoryCopy::default();
        // It would miss the warnings of other followers, and what a rollup drops.
        if self.followers.is_empty() && self.options.max_size.is_none() {
            self.followers.push(Box::new(in_memory.clone()));
        }
        let limits = Limits::new(self.options.max_size);
        let store = (self.trace.begin().and_then(|file| CompactingWriter::new(file, limits)))
            .with_context(|| format!("can't write the trace to {:?}", self.trace.path))?;
        let sink =
            Sink::start(store, std::path::absolute(&self.trace.path)?, self.followers, start)
                .context("can't start a thread")?;
        let recorder = Recorder::new(sockets.listener, handle, sink, self.root, &self.options)
            .context("can't watch processes")?;
        let earlier = self.trace.fate_of_earlier.take();
        let recording = Recording::new(recorder, sockets.control, self.options.duration);
        Ok((
            recording,
            Written {
                path: self.trace.path.clone(),
                earlier,
                in_memory,
                corrections: self.corrections,
                wants_graphs: self.options.graph,
            },
        ))
    }
}

/// Where a recording can be read back.
pub struct Written {
    pub path: PathBuf,
    /// What has become of the trace that was there.
    pub earlier: Option<String>,
    in_memory: InMemoryCopy,
    corrections: Corrections,
    wants_graphs: bool,
}

impl Written {
    /// The trace of a collector that is gone.
    pub fn left_at(path: PathBuf, arguments: &RecordArgs) -> Self {
        let (corrections, wants_graphs) =
            (arguments.sites.corrections(), arguments.options().graph);
        Self { path, earlier: None, in_memory: InMemoryCopy::default(), corrections, wants_graphs }
    }
}

pub fn tell_of_pause(pid: u32, quiet: bool) {
    if !quiet {
        tell(&format!("pid {pid} is paused; `heaptrace attach {pid}` starts recording"));
    }
}

/// Says what went wrong, if anything, and prints the summary.
pub fn conclude(outcome: Outcome, written: &Written, quiet: bool) {
    let Written { path, earlier, in_memory, corrections, wants_graphs } = written;
    earlier.iter().filter(|_| !quiet).for_each(|fate| tell(fate));
    let copy = in_memory.take().filter(|_| outcome.is_ok());
    match outcome {
        Err(error) => tell(&format!(
            "can't write the trace to {path:?}: {error}; recording stopped there, and the trace is incomplete"
        )),
        // Otherwise the summary says it.
        Ok(Some(warning)) if quiet || !path.is_file() => tell(&warning),
        Ok(_) => {}
    }
    let _scope = spill::enter(free_bytes);
    let load = || {
        let file = File::open(path)?;
        Trace::load(&mut Reader::new(file.try_clone()?)?, Some(file))
    };
    if !quiet
        && path.is_file()
        && let Ok(trace) = copy.map_or_else(load, Ok)
    {
        let progress = trace.start.attached.then(|| Progress::logged("making the summary"));
        let summary = crate::present::report::summary(&trace, path, corrections, *wants_graphs);
        drop(progress);
        match trace.check_reads() {
            Ok(()) => _ = std::io::stderr().write_all(summary.as_bytes()),
            Err(error) => tell(&format!("no summary: {error}")),
        }
        // We are about to exit, and taking it apart would only add to the run's time.
        std::mem::forget(trace);
    }
}
