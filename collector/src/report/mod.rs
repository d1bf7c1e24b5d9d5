//! What a trace says, as text.

use std::path::Path;

use crate::trace::Trace;

pub fn summary(trace: &Trace, path: &Path) -> String {
    format!("heaptrace: {} processes traced to {}\n", trace.processes.len(), path.display())
}
