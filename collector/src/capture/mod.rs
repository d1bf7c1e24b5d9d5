//! Makes a heap graph from a copy of a process and the list of its live blocks.

mod index;
mod scan;

use anyhow::Result;
pub use scan::Capture;

use crate::inspect::{ProcessCopy, Progress};
use crate::trace::{Graph, Node};

pub fn graph(copy: ProcessCopy, nodes: Vec<Node>, progress: &Progress) -> Result<Graph> {
    Ok(Capture::scan(copy, nodes, progress)?.graph)
}
