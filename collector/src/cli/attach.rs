//! `heaptrace attach`

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::RecordArgs;
use super::recording::{Prepared, conclude};
use super::tell;
use crate::record::{RecorderHandle, Root};
use crate::session::attach::{self, Process};
use crate::session::control::Collector;
use crate::session::launch::{self, StopSignals};
use crate::session::{Handoff, Sockets};
use crate::system::progress::Progress;

#[derive(Args)]
#[command(mut_arg("paused", |paused| paused.hide(true)))]
pub struct Attach {
    /// A running process; its descendants are traced too
    pid: u32,
    #[command(flatten)]
    record: RecordArgs,
}

impl Attach {
    pub fn run(mut self) -> Result<ExitCode> {
        ensure!(!self.record.paused, "--paused is for `run`; attaching is what ends a pause");
        let process = Process::find(self.pid)?;
        let pid = process.pid;
        let refused = || format!("can't attach to process {pid}");
        let handle = RecorderHandle::new()?;
        StopSignals::new(handle.clone(), false).listen()?;
        launch::offer_to_oom_killer();

        let handoff = Handoff::take(pid).with_context(refused)?;
        match &handoff {
            Some(handoff) => self.record.default_to(&handoff.output, handoff.session.sample_bytes),
            None => ensure!(
                !Collector::find(pid).is_ok_and(|collector| collector.is_some()),
                "{}: heaptrace is already attached to it; `heaptrace detach {pid}` ends that \
                 recording",
                refused()
            ),
        }
        self.record.attached = true;
        let (options, needs_ptrace) = (self.record.options(), handoff.is_none());
        let root = Root { pid, program: process.executable(), obstacle: None };
        let prepared = Prepared::new(&self.record, root, process.command())?;
        let mut sockets = match handoff {
            Some(handoff) => Sockets::take_over(handoff, &options)?,
            None => Sockets::bind(&options)?,
        };
        if needs_ptrace {
            let _progress = (!self.record.quiet).then(|| Progress::new("attaching"));
            attach::attach_root(process, &mut sockets.listener, &handle).with_context(refused)?;
        }

        let session = sockets.listener.session;
        let (mut recording, written) = prepared.start(sockets, handle.clone())?;
        // Whatever the program does after we have said "attached" must be in the trace.
        recording.recorder.pass();
        let (quiet, shown) = (self.record.quiet, written.path.display().to_string());
        recording.show_progress = (!quiet).then_some(Progress::logged);
        let follow = std::thread::spawn(move || {
            let children = needs_ptrace && session.children;
            let others =
                match children.then(|| attach::attach_descendants(process, session, &handle)) {
                    None | Some(0) => String::new(),
                    Some(1) => " and 1 descendant".to_owned(),
                    Some(count) => format!(" and {count} descendants"),
                };
            if !quiet {
                tell(&format!(
                    "attached to pid {pid}{others}, tracing to {shown}; Ctrl-C or `heaptrace \
                     detach {pid}` ends it"
                ));
            }
        });
        if needs_ptrace {
            recording.on_finished = Box::new(|pids| {
                _ = follow.join();
                attach::detach_all(pids);
            });
        }
        let outcome = recording.run(|_| {});
        let has_failed = outcome.is_err();
        conclude(outcome, &written, quiet);
        Ok(if has_failed { super::ERROR.into() } else { ExitCode::SUCCESS })
    }
}
