//! The options of the commands that record.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use heaptrace_shared::event::MAX_DEPTH;

use super::publishing::PublishingArgs;
use super::sites::SiteArgs;
use super::values::{size, time, within};
use crate::cli::tell;
use crate::record::Options;
use crate::session::Output;

pub const DEFAULT_OUTPUT: &str = "heaptrace.%n.%p.htr";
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
    pub publishing: PublishingArgs,
    #[command(flatten)]
    pub sites: SiteArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    within(time(text)?, Duration::from_millis(1)..=Duration::from_hours(24), "from 1ms to 24h")
}

fn duration(text: &str) -> Result<Duration, String> {
    within(time(text)?, Duration::from_nanos(1).., "more than zero")
}

fn depth(text: &str) -> Result<usize, String> {
    let depth = text.trim().parse().ok().filter(|depth| (1..=MAX_DEPTH).contains(depth));
    depth.ok_or(format!("expected a number from 1 to {MAX_DEPTH}"))
}

fn sample(text: &str) -> Result<u64, String> {
    within(size(text)?, 1..=1 << 30, "from 1 byte to 1G")
}

fn max_size(text: &str) -> Result<u64, String> {
    within(size(text)?, 4 << 10.., "at least 4K; write a unit, as in 100M")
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
            ("--listen", self.publishing.listen.is_some()),
            ("--push", self.publishing.push.is_some()),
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
