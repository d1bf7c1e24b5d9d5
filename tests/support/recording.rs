//! Tracing a command, by `heaptrace run` or by plain preloading, with the same options.

use std::process::Command;

use super::{Finished, Running, Scratch, Trace, binary, library};

/// The two ways to start a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Run,
    Preload,
}

impl Start {
    pub const BOTH: [Self; 2] = [Self::Run, Self::Preload];
}

/// A recording that has not begun. By default it uses `heaptrace run` and writes `trace.htr`.
pub struct Recording<'a> {
    dir: &'a Scratch,
    words: Vec<String>,
    start: Start,
    pub(super) output: String,
    options: Vec<(String, Option<String>)>,
    variables: Vec<(String, String)>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(dir: &'a Scratch, command: &[&str]) -> Self {
        Self {
            dir,
            words: command.iter().map(|&word| word.to_owned()).collect(),
            start: Start::Run,
            output: dir.join("trace.htr"),
            options: Vec::new(),
            variables: Vec::new(),
        }
    }

    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    pub fn output(self, name: &str) -> Self {
        Self { output: self.dir.join(name), ..self }
    }

    /// `option("max-depth", "5")` becomes `--max-depth=5` or `HEAPTRACE_MAX_DEPTH=5`.
    pub fn option(mut self, name: &str, value: &str) -> Self {
        self.options.push((name.to_owned(), Some(value.to_owned())));
        self
    }

    /// `flag("no-children")` becomes `--no-children` or `HEAPTRACE_NO_CHILDREN=1`.
    pub fn flag(mut self, name: &str) -> Self {
        self.options.push((name.to_owned(), None));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The whole command, for a test that starts it in its own way.
    pub fn command(&self) -> Command {
        // Under `run` too, so that the library lies beside the binary.
        let library = library();
        let mut command;
        match self.start {
            Start::Run => {
                command = self.dir.command(&[&binary(), "run", "-o", &self.output]);
                command.args(self.options.iter().map(|(name, value)| match value {
                    Some(value) => format!("--{name}={value}"),
                    None => format!("--{name}"),
                }));
                command.arg("--").args(&self.words);
            }
            Start::Preload => {
                command = self.dir.command(&[&self.words[0]]);
                command.args(&self.words[1..]);
                command.env("LD_PRELOAD", library).env("HEAPTRACE_OUTPUT", &self.output);
                for (name, value) in &self.options {
                    let variable = format!("HEAPTRACE_{}", name.to_uppercase().replace('-', "_"));
                    command.env(variable, value.as_deref().unwrap_or("1"));
                }
            }
        }
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Starts the command. The trace may not exist yet.
    #[track_caller]
    pub fn spawn(self) -> (Running, Trace) {
        (Running::spawn(&mut self.command()), Trace::at(&self.output))
    }

    /// Runs the command, whatever its status, and waits until the collector has let go.
    #[track_caller]
    pub fn finish(self) -> (Finished, Trace) {
        let (running, trace) = self.spawn();
        let finished = running.finish();
        trace.wait_until_closed();
        (finished, trace)
    }

    /// Runs a command that must succeed, and returns its finished trace.
    #[track_caller]
    pub fn trace(self) -> Trace {
        let (finished, trace) = self.finish();
        finished.success();
        trace
    }
}
