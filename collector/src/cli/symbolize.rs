//! `heaptrace symbolize`

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::Args;

use super::{arguments, tell};
use crate::graph::StoredTyping;
use crate::symbols::{self, ModuleImprovement, UserDebugFiles};
use crate::trace::{Graph, Record, Retype, Trace, TraceAppender};

#[derive(Args)]
pub struct Symbolize {
    /// The trace file
    trace: PathBuf,
    /// Debug files, unstripped programs, or folders with them. HEAPTRACE_DEBUG_DIRS, /usr/lib/debug
    /// and DEBUGINFOD_URLS are searched too
    #[arg(value_name = "PATH")]
    sources: Vec<PathBuf>,
    /// Write a new trace and leave TRACE as it is
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Symbolize {
    pub fn run(self) -> Result<()> {
        // This waits for a collector whose program has just ended.
        drop(arguments::open(&self.trace)?);
        let rewrite = TraceAppender::open(&self.trace)
            .with_context(|| format!("can't add names to {}", self.trace.display()))?;
        let offered = Rc::new(UserDebugFiles::scan(&self.sources)?);
        let (names, findings) = symbols::improve(&rewrite.trace, &offered);
        let typing = StoredTyping::new(&rewrite.trace, &offered);
        symbols::take_warnings().iter().for_each(|warning| tell(warning));
        findings.iter().for_each(|finding| tell(&describe(&rewrite.trace, finding)));

        if names.locations.is_empty() && typing.is_none() && self.output.is_none() {
            tell(&format!("nothing to add; {} is unchanged", self.trace.display()));
            return Ok(());
        }
        let output = self.output.unwrap_or(self.trace);
        let mut retype = typing.map(|mut typing| move |graph: &mut Graph| typing.apply(graph));
        (rewrite.append(Record::Names(names), retype.as_mut().map(|it| it as Retype), &output))
            .with_context(|| format!("can't write {}", output.display()))?;
        tell(&format!("wrote {}", output.display()));
        Ok(())
    }
}

fn describe(
    trace: &Trace,
    &ModuleImprovement { module, improved, lacking }: &ModuleImprovement,
) -> String {
    let module = &trace.modules[module];
    let addresses = |count| format!("{count} address{}", if count == 1 { "" } else { "es" });
    let result = match (improved, lacking) {
        (0, _) if module.build_id.is_empty() => "it has no build id to find a debug file by".into(),
        (0, _) => format!("nothing new for build id {}", hex::encode(&module.build_id)),
        (_, 0) => format!("named {}", addresses(improved)),
        _ => format!("named {}; no lines for {lacking}", addresses(improved)),
    };
    format!("{}: {result}", module.path)
}
