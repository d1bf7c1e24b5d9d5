//! `heaptrace collect`, which is private: the collector that the library starts under plain
//! preloading. It reads its options from `HEAPTRACE_*` and answers the library through a pipe.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Write, stderr};
use std::os::fd::FromRawFd;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Args, FromArgMatches};
use heaptrace_shared::PROTOCOL;
use nix::sys::signal::SigSet;
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::arguments::RecordArgs;
use super::recording::{Work, conclude, tell_of_pause};
use super::tell;
use crate::process::procfs;
use crate::record::{RecorderHandle, Root};
use crate::session::launch::{self, StopSignals};

#[derive(Args)]
pub struct Collect {
    /// VERSION,PID,DESCRIPTOR. Every version reads this much, so that any two can refuse each other.
    order: String,
}

impl Collect {
    pub fn run(self) -> Result<()> {
        let mut fields = self.order.split(',');
        let version = fields.next().unwrap_or_default();
        let mut number =
            || fields.next().and_then(|it| it.parse::<i32>().ok()).filter(|&it| it > 0);
        let (pid, pipe) =
            number().zip(number()).context("only libheaptrace.so uses this command")?;
        launch::close_descriptors(3, pipe);
        // SAFETY: the library opened it for us, and nothing else here knows of it.
        let mut pipe = Some(unsafe { File::from_raw_fd(pipe) });
        if let Err(error) = collect(version, pid as u32, &mut pipe)
            && let Some(mut pipe) = pipe
        {
            pipe.write_all(format!("!{error:#}").replace(char::is_control, "?").as_bytes())?;
        }
        Ok(())
    }
}

/// Takes the `pipe` once it has a session for the library.
fn collect(version: &str, pid: u32, pipe: &mut Option<File>) -> Result<()> {
    ensure!(
        version == PROTOCOL,
        "the library is version {version}, but the collector is {PROTOCOL}"
    );
    let null = File::options().read(true).write(true).open("/dev/null");
    let arguments = from_variables()?;
    // The library had every signal blocked, and the program may ignore some.
    SigSet::empty().thread_set_mask()?;
    let handle = RecorderHandle::new()?;
    StopSignals::new(handle.clone(), true).listen()?;
    launch::offer_to_oom_killer();

    let words = procfs::read(pid, "cmdline").unwrap_or_default();
    let command: Vec<String> = words.split_terminator('\0').map(str::to_owned).collect();
    let root = Root { pid, program: command.first().cloned().unwrap_or_default(), obstacle: None };
    let (work, session) = Work::new(&arguments, root, command, &handle)?;
    // Whoever reads the program's output would wait for us as well. A terminal has no such reader,
    // and gets the summary unless the program leaves a daemon behind.
    let close_stderr = || _ = null.as_ref().map(dup2_stderr);
    let mut release_program = || {
        _ = null.as_ref().map(|null| (dup2_stdin(null), dup2_stdout(null)));
        if !stderr().is_terminal() {
            close_stderr();
        }
        pipe.take().map_or(Ok(()), |mut pipe| pipe.write_all(session.to_string().as_bytes()))
    };
    match work {
        Work::Wait(paused) => {
            tell_of_pause(pid, arguments.quiet);
            release_program()?;
            paused.run();
        }
        Work::Record(prepared, sockets) => {
            let (recording, written) = prepared.start(sockets, handle)?;
            if !arguments.quiet {
                let earlier: String = written.earlier.iter().flat_map(|it| ["; ", it]).collect();
                tell(&format!("tracing pid {pid} to {}{earlier}", written.path.display()));
            }
            release_program()?;
            let outcome = recording.run(|_| close_stderr());
            conclude(outcome, &written, arguments.quiet || !stderr().is_terminal());
        }
    }
    Ok(())
}

/// Each option is the variable of the same name.
fn from_variables() -> Result<RecordArgs> {
    let parser = RecordArgs::augment_args(
        clap::Command::new("").no_binary_name(true).disable_help_flag(true),
    );
    let mut words = Vec::new();
    for argument in parser.get_arguments() {
        let long = argument.get_long().unwrap_or_default();
        let name = format!("HEAPTRACE_{}", long.to_uppercase().replace('-', "_"));
        let Some(value) = std::env::var_os(&name).filter(|value| !value.is_empty()) else {
            continue;
        };
        let invalid = || format!("{name}={value:?} is not valid");
        let word = as_word(argument, &value).with_context(invalid)?;
        if let Err(error) = parser.clone().try_get_matches_from(&word) {
            let cause = error.source().map_or(error.kind().to_string(), ToString::to_string);
            bail!("{}: {cause}", invalid());
        }
        words.extend(word);
    }
    Ok(RecordArgs::from_arg_matches(&parser.try_get_matches_from(words)?)?)
}

/// The command-line word that a variable stands for.
fn as_word(argument: &Arg, value: &OsString) -> Result<Option<OsString>> {
    let mut word = OsString::from(format!("--{}", argument.get_long().unwrap_or_default()));
    let is_flag = !argument.get_action().takes_values();
    let can_stand_alone = is_flag || argument.is_require_equals_set();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" if can_stand_alone => {}
        "0" | "false" | "no" | "off" if can_stand_alone => return Ok(None),
        _ if is_flag => bail!("expected 1 or 0"),
        _ => word.extend(["=".as_ref(), value.as_os_str()]),
    }
    Ok(Some(word))
}
