//! What the commands that record have in common: setting a recorder up, and the summary.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::arguments::RecordArgs;
use super::tell;
use crate::present::streams::LiveStream;
use crate::record::{Listener, Options, Outcome, Recorder, Remote, Root, Sink, TraceFile};
use crate::system::files::{file_name, raise_descriptor_limit};
use crate::trace::{Follower, Mirror, Reader, Start, Trace, running_name};

/// A recording whose outputs are known to be writable, and have not been touched yet.
pub struct Prepared {
    pub trace: TraceFile,
    followers: Vec<Box<dyn Follower>>,
    options: Options,
    root: Root,
    command: Vec<String>,
}

impl Prepared {
    pub fn new(arguments: &RecordArgs, root: Root, command: Vec<String>) -> Result<Self> {
        let options = arguments.options();
        let command = crate::record::mask_command(&command);
        // Each traced process takes two descriptors.
        raise_descriptor_limit();
        let name = match options.attached {
            true => running_name(&command, &root.program),
            false => file_name(command.first().unwrap_or(&root.program)),
        };
        let trace = TraceFile::claim(&options.output, name, root.pid)?;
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
        if let Some(fleet) = arguments.fleet.clone().start(name, arguments.quiet)? {
            followers.push(Box::new(fleet));
        }
        Ok(Self { trace, followers, options, root, command })
    }

    /// Replaces what the trace file held.
    pub fn start(mut self, listener: Listener, remote: Arc<Remote>) -> Result<(Recorder, Written)> {
        let start = Start {
            version: env!("CARGO_PKG_VERSION").into(),
            unix_millis: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            pid: self.root.pid,
            command: self.command,
            attached: self.options.attached,
            sample_bytes: self.options.sample_bytes,
            max_depth: self.options.max_depth as u32,
        };
        let mirror = Mirror::default();
        // It would miss the warnings of other followers, and what a rollup drops.
        if self.followers.is_empty() && self.options.max_size.is_none() {
            self.followers.push(Box::new(mirror.clone()));
        }
        let sink = Sink::start(&mut self.trace, self.followers, start, self.options.max_size)?;
        let recorder = Recorder::new(listener, remote, sink, self.root, &self.options)
            .context("can't watch processes")?;
        let earlier = self.trace.fate_of_earlier.take();
        Ok((recorder, Written { path: self.trace.path.clone(), earlier, mirror }))
    }
}

/// Where a recording can be read back.
pub struct Written {
    pub path: PathBuf,
    /// What has become of the trace that was there.
    pub earlier: Option<String>,
    mirror: Mirror,
}

pub fn tell_of_pause(pid: u32, quiet: bool) {
    if !quiet {
        tell(&format!("pid {pid} is paused; `heaptrace attach {pid}` starts recording"));
    }
}

/// Says what went wrong, if anything, and prints the summary.
pub fn conclude(outcome: Outcome, Written { path, earlier, mirror }: &Written, quiet: bool) {
    earlier.iter().filter(|_| !quiet).for_each(|fate| tell(fate));
    let copy = mirror.take().filter(|_| outcome.is_ok());
    match outcome {
        Err(error) => tell(&format!(
            "can't write the trace to {path:?}: {error}; recording stopped there, and the trace is incomplete"
        )),
        // Otherwise the summary says it.
        Ok(Some(warning)) if quiet || !path.is_file() => tell(&warning),
        Ok(_) => {}
    }
    let load = || {
        let file = File::open(path)?;
        Trace::load(&mut Reader::new(file.try_clone()?)?, Some(file))
    };
    if !quiet
        && path.is_file()
        && let Ok(trace) = copy.map_or_else(load, Ok)
    {
        let summary = crate::present::report::summary(&trace, path);
        match trace.check_reads() {
            Ok(()) => _ = std::io::stderr().write_all(summary.as_bytes()),
            Err(error) => tell(&format!("no summary: {error}")),
        }
        // We are about to exit, and taking it apart would only add to the run's time.
        std::mem::forget(trace);
    }
}
