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
    pub children: bool,
}
