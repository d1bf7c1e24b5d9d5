//! What the commands that record have in common: their options, and setting a recorder up.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::Args;
use heaptrace_shared::event::MAX_DEPTH;

use super::fleet::FleetArgs;
use super::{tell, values};
use crate::record::{Listener, Options, Outcome, Output, Recorder, Remote, Root, Sink, TraceFile};
use crate::streams::LiveStream;
use crate::system::files::raise_descriptor_limit;
use crate::trace::{Follower, Mirror, Reader, Start, Trace};

const DEFAULT_OUTPUT: &str = "heaptrace.%n.%p.htr";
const DEFAULT_DEPTH: usize = 256;

#[derive(Args)]
pub struct RecordArgs {
    /// The trace, one for the whole process tree; %n is the program's name and %p its pid
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_OUTPUT)]
    output: PathBuf,
    /// Width of an aging bucket [default: 10ms at first, widening to 500ms]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    interval: Option<Duration>,
    /// Frames kept, innermost first
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DEPTH, value_parser = depth)]
    max_depth: usize,
    /// Also write the streams as JSON Lines while recording; may be a FIFO
    #[arg(long, value_name = "PATH")]
    stream: Option<PathBuf>,
    /// Sample one allocation per SIZE bytes on average [default SIZE: 512K]
    #[arg(long, value_name = "SIZE", value_parser = sample)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "512K")]
    sample: Option<u64>,
    /// Take heap graphs as the heap grows, and one at exit, for `retainers` and `leaks`
    #[arg(long)]
    graph: bool,
    /// Also take a graph each time this has passed; implies --graph
    #[arg(long, value_name = "TIME", value_parser = duration)]
    graph_every: Option<Duration>,
    /// Also trace anonymous mappings that the program makes itself
    #[arg(long)]
    mmap: bool,
    /// Stop recording after this long; the program goes on
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Keep the trace under SIZE by dropping the oldest detail
    #[arg(long, value_name = "SIZE", value_parser = max_size)]
    max_size: Option<u64>,
    /// Record nothing until `heaptrace attach` asks, which then needs no ptrace
    #[arg(long)]
    pub paused: bool,
    #[arg(skip)]
    pub attached: bool,
    /// Trace the first process only
    #[arg(long)]
    no_children: bool,
    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    fleet: FleetArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
    Some(values::time(text)?)
        .filter(|it| allowed.contains(it))
        .ok_or("it must be from 1ms to 24h".into())
}

fn duration(text: &str) -> Result<Duration, String> {
    Some(values::time(text)?).filter(|it| !it.is_zero()).ok_or("it must be more than zero".into())
}

fn depth(text: &str) -> Result<usize, String> {
    let depth = text.trim().parse().ok().filter(|depth| (1..=MAX_DEPTH).contains(depth));
    depth.ok_or(format!("expected a number from 1 to {MAX_DEPTH}"))
}

fn sample(text: &str) -> Result<u64, String> {
    Some(values::size(text)?)
        .filter(|size| (1..=1 << 30).contains(size))
        .ok_or("it must be from 1 byte to 1G".into())
}

fn max_size(text: &str) -> Result<u64, String> {
    Some(values::size(text)?)
        .filter(|&size| size >= 4 << 10)
        .ok_or("it must be at least 4K; write a unit, as in 100M".into())
}

impl RecordArgs {
    pub fn options(&self) -> Options {
        Options {
            output: self.output.clone(),
            interval: self.interval,
            max_depth: self.max_depth,
            stream: self.stream.clone(),
            sample_bytes: self.sample,
            duration: self.duration,
            max_size: self.max_size,
            children: !self.no_children,
            mappings: self.mmap,
            graph: self.graph || self.graph_every.is_some(),
            graph_every: self.graph_every,
            attached: self.attached,
        }
    }

    /// It has no path if that is the default. A path is absolute, for a command in another folder.
    pub fn chosen_output(&self) -> Output {
        let is_chosen = self.output != Path::new(DEFAULT_OUTPUT);
        let path = std::path::absolute(&self.output).ok().filter(|_| is_chosen);
        Output { path, max_size: self.max_size }
    }

    /// Names the options that a paused program can't keep for `attach`.
    pub fn tell_of_idle_options(&self) {
        let given = [
            ("--interval", self.interval.is_some()),
            ("--max-depth", self.max_depth != DEFAULT_DEPTH),
            ("--stream", self.stream.is_some()),
            ("--graph", self.graph),
            ("--graph-every", self.graph_every.is_some()),
            ("--duration", self.duration.is_some()),
            ("--listen", self.fleet.listen.is_some()),
            ("--push", self.fleet.push.is_some()),
        ];
        let idle = Vec::from_iter(given.into_iter().filter_map(|(name, is)| is.then_some(name)));
        if !self.quiet && !idle.is_empty() {
            let idle = idle.join(", ");
            tell(&format!("a paused program does not use {idle}; give that to `heaptrace attach`"));
        }
    }

    /// Takes what a paused program was started with, where nothing else was chosen.
    pub fn default_to(&mut self, output: &Output, sample_bytes: u64) {
        if self.chosen_output().path.is_none() {
            output.path.iter().for_each(|path| self.output.clone_from(path));
            self.max_size = self.max_size.or(output.max_size);
        }
        self.sample = self.sample.or(Some(sample_bytes).filter(|&bytes| bytes != 0));
    }
}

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
        // Each traced process takes two descriptors.
        raise_descriptor_limit();
        let trace =
            TraceFile::claim(&options.output, command.first().unwrap_or(&root.program), root.pid)?;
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
        if let Some(fleet) = arguments.fleet.clone().start(&command, arguments.quiet)? {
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
        Ok((recorder, Written { path: self.trace.path.clone(), mirror }))
    }
}

/// Where a recording can be read back.
pub struct Written {
    pub path: PathBuf,
    mirror: Mirror,
}

pub fn tell_of_pause(pid: u32, quiet: bool) {
    if !quiet {
        tell(&format!("pid {pid} is paused; `heaptrace attach {pid}` starts recording"));
    }
}

/// Says what went wrong, if anything, and prints the summary.
pub fn conclude(outcome: Outcome, Written { path, mirror }: &Written, quiet: bool) {
    let copy = mirror.take().filter(|_| outcome.is_ok());
    match outcome {
        Err(error) => tell(&format!(
            "can't write the trace to {path:?}: {error}; recording stopped there, and the trace is incomplete"
        )),
        // Otherwise the summary says it.
        Ok(Some(warning)) if quiet || !path.is_file() => tell(&warning),
        Ok(_) => {}
    }
    let load = || Trace::load(&mut Reader::new(std::fs::File::open(path)?)?);
    if !quiet
        && path.is_file()
        && let Ok(trace) = copy.map_or_else(load, Ok)
    {
        _ = std::io::stderr().write_all(crate::report::summary(&trace, path).as_bytes());
        // We are about to exit, and taking it apart would only add to the run's time.
        std::mem::forget(trace);
    }
}
