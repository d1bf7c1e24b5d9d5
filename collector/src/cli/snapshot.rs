//! `heaptrace snapshot`

use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish};

use super::arguments::values;
use crate::present::terminal::text::safe;
use crate::session::control::{Collector, Done, Request};

const MAX_NAME: usize = 200;

#[derive(Args)]
pub struct Snapshot {
    /// A process that is being recorded, or its collector
    pid: u32,
    /// What --at and diff will call it [default: snapshot-N]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// Also take a heap graph, for `retainers` and `leaks`; the program pauses for a moment
    #[arg(long)]
    graph: bool,
}

/// A name must not read as another moment, also in `TRACE@MOMENT`.
fn name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_word = |word: &str| name.eq_ignore_ascii_case(word);
    let is_number = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if name.is_empty() || name.len() > MAX_NAME {
        Err(format!("a name has 1 to {MAX_NAME} bytes"))
    } else if is_word("end") || is_word("peak") || is_number || values::time(name).is_ok() {
        Err("a snapshot can't be named `end`, `peak` or like a time".into())
    } else if name.contains(|letter: char| letter == '@' || letter.is_control()) {
        Err("a name can't hold `@` or a control character".into())
    } else {
        Ok(name.to_owned())
    }
}

impl Snapshot {
    pub fn run(self) -> Result<()> {
        let Self { pid, name, graph } = self;
        let request = if graph { Request::Graph { name, pid } } else { Request::Snapshot { name } };
        let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let Done { trace, snapshot, .. } =
            Collector::of(pid)?.ask(&request, move |text| progress.set_message(text))?;
        let snapshot = snapshot.context("the collector took no snapshot")?;
        let line = format!(
            "snapshot {} (id {}){} at {:.3} s in {}",
            snapshot.name,
            snapshot.id,
            if graph { " with a graph" } else { "" },
            snapshot.time.0 as f64 / 1e9,
            trace.display()
        );
        _ = writeln!(std::io::stdout(), "{}", safe(&line));
        Ok(())
    }
}
