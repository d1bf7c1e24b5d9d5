//! The command line: one file per command. `arguments`, `output` and `recording`
//! have what they share.

mod arguments;
mod attach;
mod check;
mod collect;
mod detach;
mod diff;
mod export;
mod inspect;
mod leaks;
mod library;
mod manual;
mod output;
mod recording;
mod report;
mod retainers;
mod run;
mod show;
mod snapshot;
mod snapshots;
mod symbolize;
mod top;
mod tracer;
mod view;
mod witness;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use itertools::Itertools;

use crate::process::cgroup::free_bytes;
use crate::system::spill;

pub(crate) use output::{ERROR, RUN_ERROR, tell};

/// A heap profiler for native Linux programs
#[derive(Parser)]
#[command(name = "heaptrace", version)]
enum Command {
    /// Trace a command and all of its descendants
    Run(run::Run),
    /// Trace a running process and its descendants, until Ctrl-C or `detach`
    Attach(attach::Attach),
    /// Finish the trace of a running process, which goes on
    Detach(detach::Detach),
    /// Say who holds the memory of a process that was not traced, or of its core file
    Inspect(inspect::Inspect),
    /// Mark this moment in the trace of a running process
    Snapshot(snapshot::Snapshot),
    /// Say what grows, what makes the peak and what allocates most
    Report(report::Report),
    /// Show one site: its source, history, sizes, lifetimes and stacks
    Show(show::Show),
    /// Say who holds the memory; needs a heap graph
    Retainers(retainers::Retainers),
    /// List the blocks that the program can no longer reach; needs a heap graph
    Leaks(leaks::Leaks),
    /// Compare two traces, or two moments of one
    Diff(diff::Diff),
    /// Fail if a trace is over a limit, for CI
    Check(check::Check),
    /// Watch the heap and its growing sites in the terminal
    Top(top::Top),
    /// Write an interactive HTML page, and open it
    View(view::View),
    /// List the snapshots of a trace, or extract or delete one
    Snapshots(snapshots::Snapshots),
    /// Write a trace in another program's format
    Export(export::Export),
    /// Add names and lines to a trace, from debug files found by build id
    Symbolize(symbolize::Symbolize),
    /// Print the path of libheaptrace.so, or copy it to a folder
    Library(library::Library),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages into a folder
    Manpages(manual::Manpages),
    #[command(hide = true)]
    Collect(collect::Collect),
    #[command(hide = true)]
    Tracer(tracer::Tracer),
    #[command(hide = true)]
    Witness(witness::Witness),
}

pub fn main() -> ExitCode {
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let failure = ExitCode::from(if is_run { RUN_ERROR } else { ERROR });
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(error) => return if explain(&error) { failure } else { ExitCode::SUCCESS },
    };
    run(command).unwrap_or_else(|error| {
        tell(&format!("{error:#}"));
        failure
    })
}

fn run(command: Command) -> Result<ExitCode> {
    limit_graph_memory()?;
    // The thread of a recording must never wait for a disk, so it has scopes only around its graphs.
    let records = matches!(command, Command::Run(_) | Command::Attach(_) | Command::Collect(_));
    let _scope = (!records).then(|| spill::enter(free_bytes));
    match command {
        Command::Run(command) => return command.run(),
        Command::Attach(command) => return command.run(),
        Command::Detach(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Snapshot(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Show(command) => command.run(),
        Command::Retainers(command) => command.run(),
        Command::Leaks(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Check(command) => return command.run(),
        Command::Top(command) => command.run(),
        Command::View(command) => command.run(),
        Command::Snapshots(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Symbolize(command) => command.run(),
        Command::Library(command) => command.run(),
        Command::Completions(command) => command.run(&Command::command()),
        Command::Manpages(command) => command.run(&Command::command()),
        Command::Collect(command) => command.run(),
        Command::Tracer(command) => command.run(),
        Command::Witness(command) => command.run(),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn limit_graph_memory() -> Result<()> {
    const NAME: &str = "HEAPTRACE_GRAPH_MEMORY";
    if let Some(value) = std::env::var_os(NAME).filter(|value| !value.is_empty()) {
        let size = arguments::values::size(&value.to_string_lossy());
        spill::set_limit(size.map_err(|cause| anyhow!("{NAME}={value:?} is not valid: {cause}"))?);
    }
    Ok(())
}

/// Prints the help or the version, or a mistake as one line. Returns whether it was a mistake.
fn explain(error: &clap::Error) -> bool {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        _ = error.print();
    } else {
        let text = error.render().to_string();
        let said = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
        let parts = text.trim_start_matches("error: ").split("\n\n").filter(said);
        let line = parts.map(|part| part.split_whitespace().join(" ")).join("; ");
        tell(&format!("{line} (see --help)"));
    }
    error.use_stderr()
}
