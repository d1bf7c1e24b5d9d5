//! What the user can ask of a recording.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// `%n` stands for the program's name and `%p` for its pid.
    pub output: PathBuf,
    pub interval: Option<Duration>,
    pub max_depth: usize,
    pub stream: Option<PathBuf>,
    pub sample_bytes: Option<u64>,
    pub duration: Option<Duration>,
    pub max_size: Option<u64>,
    pub children: bool,
    pub mappings: bool,
    /// Take graphs as each heap grows, and at its end.
    pub graph: bool,
    pub graph_every: Option<Duration>,
    /// The programs ran before recording began.
    pub attached: bool,
}
