//! `heaptrace run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use heaptrace_shared::LIBRARY_NAME;
use heaptrace_shared::program::{self, Obstacle};
use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

use super::arguments::RecordArgs;
use super::recording::{Work, Written, conclude, tell_of_pause};
use super::tell;
use crate::record::{RecorderHandle, Root};
use crate::session::launch::supervisor::{self, Role, SupervisorChannel};
use crate::session::launch::{self, Child, library, signals};
use crate::system::progress::Progress;
use crate::trace::Ending;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    record: RecordArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let obstacle = obstacle(&self.command[0]);
        let preload =
            obstacle.is_none_or(Obstacle::tolerates_preload).then(preload_list).transpose()?;
        let child = Child::hold(&self.command, preload, signals::block_for_command()?)
            .context("can't start a process")?;
        match supervisor::split().context("can't start a process")? {
            Role::Collector(channel) => {
                self.collect(child, obstacle, channel).map(|()| ExitCode::SUCCESS)
            }
            Role::Supervisor(supervisor) => {
                launch::release_inherited(&[]);
                let (ending, witnessed) = supervisor.run(child, tell_of_collector_end);
                if let Some(trace) = witnessed.filter(|_| !self.record.quiet) {
                    summarize_apart(&Written::left_at(trace, &self.record));
                }
                Ok(match ending {
                    Ending::Exited(status) => status as u8,
                    Ending::Signalled(signal) => 128 + signal as u8,
                    _ => launch::NOT_STARTED,
                }
                .into())
            }
        }
    }

    /// After an error, the command does not start.
    fn collect(
        self,
        child: Child,
        obstacle: Option<Obstacle>,
        channel: SupervisorChannel,
    ) -> Result<()> {
        launch::offer_to_oom_killer();
        let (options, pid) = (self.record.options(), child.pid());
        let command: Vec<String> =
            self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let program = command[0].clone();
        let handle = RecorderHandle::new()?;
        channel.listen(handle.clone()).context("can't start a thread")?;
        let outputs: Vec<_> =
            options.stream.as_deref().into_iter().chain([&*options.output]).collect();
        launch::release_inherited(&outputs);
        let root = Root { pid, program: program.clone(), obstacle };
        let (work, session) = Work::new(&self.record, root, command, &handle)?;
        if let Err(error) = child.release(&session) {
            let missing = error.kind() == ErrorKind::NotFound;
            let cause = match (missing, program.contains('/')) {
                (true, false) => "command not found".to_owned(),
                (true, true) if std::path::Path::new(&self.command[0]).exists() => {
                    "its interpreter or loader is missing".to_owned()
                }
                _ => error.to_string(),
            };
            tell(&format!("can't run {program:?}: {cause}"));
            return Ok(());
        }
        if let Some(obstacle) = obstacle {
            tell(&format!("{program} is not traced: {}", obstacle.reason()));
        }

        match work {
            Work::Wait(paused) => {
                tell_of_pause(pid, self.record.quiet);
                paused.run();
            }
            Work::Record(prepared, sockets) => match prepared.start(sockets, handle.clone()) {
                Ok((mut recording, written)) => {
                    // After `--duration`, the terminal is still the program's.
                    let is_free = !self.record.quiet && self.record.options().duration.is_none();
                    recording.show_progress = is_free.then_some(Progress::new);
                    let outcome = recording.run(|others| tell_of_waiting(&program, &others));
                    let gave_way = handle.gave_way.get();
                    if gave_way.is_some() {
                        tell(
                            "recording stopped, to stay within the cgroup's limit; the program goes on untraced",
                        );
                    }
                    // After a witness, the supervisor gives the summary.
                    conclude(outcome, &written, self.record.quiet || gave_way == Some(&true));
                }
                Err(error) => tell(&format!("{error:#}; the program runs untraced")),
            },
        }
        Ok(())
    }
}

/// In a child, as memory may still be short, and the supervisor must live to pass the status on.
fn summarize_apart(written: &Written) {
    // SAFETY: the supervisor has one thread, so the child may do anything.
    match unsafe { fork() } {
        Ok(ForkResult::Child) => {
            launch::offer_to_oom_killer();
            conclude(Ok(None), written, false);
            std::process::exit(0);
        }
        Ok(ForkResult::Parent { child }) => _ = waitpid(child, None),
        Err(_) => {}
    }
}

/// A collector that ends of its own accord has said why.
fn tell_of_collector_end(ending: Ending, command_runs: bool) {
    let Ending::Signalled(signal) = ending else { return };
    let name = Signal::try_from(signal).map_or("a signal", Signal::as_str);
    let cause = if signal == libc::SIGKILL { ", perhaps for lack of memory" } else { "" };
    let sequel = if command_runs { "; the program goes on untraced" } else { "" };
    tell(&format!("the collector was killed by {name}{cause}{sequel}"));
}

fn obstacle(name: &OsString) -> Option<Obstacle> {
    let (folders, mut buffer) = (std::env::var_os("PATH"), [0; libc::PATH_MAX as usize]);
    let folders = folders.as_deref().map(OsStrExt::as_bytes);
    program::obstacle(program::search(name.as_bytes(), folders, &mut buffer)?)
}

/// Our library, and then those that the user preloads, such as an allocator.
fn preload_list() -> Result<OsString> {
    let mut list = library::locate_or_share()?.into_os_string();
    let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = others.as_bytes().split(|byte| b" :".contains(byte));
    let is_other = |it: &&[u8]| !it.is_empty() && !it.ends_with(LIBRARY_NAME.as_bytes());
    for other in others.filter(is_other) {
        list.push(":");
        list.push(std::ffi::OsStr::from_bytes(other));
    }
    Ok(list)
}

fn tell_of_waiting(program: &str, others: &[(&str, u32)]) {
    let whom = match others {
        [] => "a process that it started".to_owned(),
        [(name, pid)] => format!("{name} (pid {pid})"),
        [(name, pid), more @ ..] => format!("{name} (pid {pid}) and {} more", more.len()),
    };
    tell(&format!("{program} has ended; waiting for {whom}. Ctrl-C finishes the trace now"));
}
