//! `heaptrace collect`, which is private: the collector that the library starts under plain
//! preloading. It reads its options from `HEAPTRACE_*` and answers the library through a pipe.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::FromRawFd;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, Args, FromArgMatches};
use heaptrace_shared::PROTOCOL;
use nix::sys::signal::SigSet;

use super::arguments::RecordArgs;
use super::recording::{Prepared, Written, conclude, tell_of_pause};
use super::tell;
use crate::process::procfs;
use crate::record::{Listener, Recorder, Remote, Root, Standby};
use crate::session::launch::{self, Stopper};

#[derive(Args)]
pub struct Collect {
    /// VERSION,PID,DESCRIPTOR. Every version reads this much, so that any two can refuse each other.
    order: String,
}

impl Collect {
    pub fn run(self) -> Result<ExitCode> {
        let mut fields = self.order.split(',');
        let version = fields.next().unwrap_or_default();
        let mut number =
            || fields.next().and_then(|it| it.parse::<i32>().ok()).filter(|&it| it > 0);
        let (pid, pipe) =
            number().zip(number()).context("only libheaptrace.so uses this command")?;
        launch::close_descriptors(3, pipe);
        // SAFETY: the library opened it for us, and nothing else here knows of it.
        let mut pipe = unsafe { File::from_raw_fd(pipe) };
        let null = File::options().read(true).write(true).open("/dev/null");
        match start(version, pid as u32) {
            Err(error) => {
                pipe.write_all(format!("!{error:#}").replace(char::is_control, "?").as_bytes())?
            }
            Ok(Started { session, work, quiet }) => {
                match &work {
                    Work::Record(_, written) if !quiet => {
                        let earlier: String =
                            written.earlier.iter().flat_map(|it| ["; ", it]).collect();
                        tell(&format!("tracing pid {pid} to {}{earlier}", written.path.display()));
                    }
                    _ => tell_of_pause(pid as u32, quiet),
                }
                // Whoever reads the program's output would wait for us as well. A terminal has no
                // such reader, and gets the summary unless the program leaves a daemon behind.
                let let_go = || _ = null.as_ref().map(rustix::stdio::dup2_stderr);
                _ = null.as_ref().map(|null| {
                    (rustix::stdio::dup2_stdin(null), rustix::stdio::dup2_stdout(null))
                });
                if !std::io::stderr().is_terminal() {
                    let_go();
                }
                pipe.write_all(session.as_bytes())?;
                drop(pipe);
                match work {
                    Work::Wait(standby) => standby.run(),
                    Work::Record(recorder, written) => {
                        let outcome = recorder.run(|_| let_go());
                        conclude(outcome, &written, quiet || !std::io::stderr().is_terminal());
                    }
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Started {
    session: String,
    work: Work,
    quiet: bool,
}

#[expect(clippy::large_enum_variant, reason = "there is only one")]
enum Work {
    Wait(Standby),
    Record(Recorder, Written),
}

fn start(version: &str, pid: u32) -> Result<Started> {
    ensure!(
        version == PROTOCOL,
        "the library is version {version}, but the collector is {PROTOCOL}"
    );
    let arguments = from_variables()?;
    let options = arguments.options();
    // The library had every signal blocked, and the program may ignore some.
    SigSet::empty().thread_set_mask()?;
    let remote = Remote::new()?;
    Stopper::new(remote.clone(), true).listen()?;
    launch::offer_to_oom_killer();

    let words = procfs::read(pid, "cmdline").unwrap_or_default();
    let command: Vec<String> = words.split_terminator('\0').map(str::to_owned).collect();
    let root = Root { pid, program: command.first().cloned().unwrap_or_default(), obstacle: None };
    let mut listener = Listener::bind(&options)?;
    listener.session.paused = arguments.paused;
    let session = listener.session.to_string();
    let work = if arguments.paused {
        arguments.tell_of_idle_options();
        Work::Wait(Standby::new(listener, remote, pid, arguments.chosen_output())?)
    } else {
        let (recorder, written) =
            Prepared::new(&arguments, root, command)?.start(listener, remote)?;
        Work::Record(recorder, written)
    };
    Ok(Started { session, work, quiet: arguments.quiet })
}

/// Each option is the variable of the same name.
fn from_variables() -> Result<RecordArgs> {
    let parser = RecordArgs::augment_args(
        clap::Command::new("").no_binary_name(true).disable_help_flag(true),
    );
    let mut words = Vec::new();
    for argument in parser.get_arguments() {
        let name = format!(
            "HEAPTRACE_{}",
            argument.get_long().unwrap_or_default().to_uppercase().replace('-', "_")
        );
        let Some(value) = std::env::var_os(&name).filter(|value| !value.is_empty()) else {
            continue;
        };
        let check = |word: Option<OsString>| match parser.clone().try_get_matches_from(&word) {
            Ok(_) => Ok(word),
            Err(error) => Err(anyhow!(
                std::error::Error::source(&error)
                    .map_or(error.kind().to_string(), ToString::to_string)
            )),
        };
        words.extend(
            as_word(argument, &value)
                .and_then(check)
                .with_context(|| format!("{name}={value:?} is not valid"))?,
        );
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
