//! `heaptrace attach`

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::RecordArgs;
use super::recording::{Prepared, conclude};
use super::tell;
use crate::record::{Listener, Loan, Remote, Root};
use crate::session::attach::{self, Process};
use crate::session::control::Collector;
use crate::session::launch::{self, Stopper};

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
        let remote = Remote::new()?;
        Stopper::new(remote.clone(), false).listen()?;
        launch::offer_to_oom_killer();

        let loan = Loan::take(pid).with_context(refused)?;
        match &loan {
            Some(loan) => self.record.default_to(&loan.output, loan.session.sample_bytes),
            None => ensure!(
                !Collector::find(pid).is_ok_and(|collector| collector.is_some()),
                "{}: heaptrace is already attached to it; `heaptrace detach {pid}` ends that \
                 recording",
                refused()
            ),
        }
        self.record.attached = true;
        let (options, needs_ptrace) = (self.record.options(), loan.is_none());
        let root = Root { pid, program: process.executable(), obstacle: None };
        let prepared = Prepared::new(&self.record, root, process.command())?;
        let mut listener = match loan {
            Some(loan) => Listener::borrow(loan, &options)?,
            None => Listener::bind(&options)?,
        };
        if needs_ptrace {
            attach::attach_root(process, &mut listener, &remote).with_context(refused)?;
        }

        let session = listener.session;
        let (mut recorder, written) = prepared.start(listener, remote.clone())?;
        // Whatever the program does after we have said "attached" must be in the trace.
        recorder.take_in();
        let (quiet, shown) = (self.record.quiet, written.path.display().to_string());
        let follow = std::thread::spawn(move || {
            let children = needs_ptrace && session.children;
            let others =
                match children.then(|| attach::attach_descendants(process, session, &remote)) {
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
            recorder.before_confirming_stop(|pids| {
                _ = follow.join();
                attach::detach_all(pids);
            });
        }
        let outcome = recorder.run(|_| {});
        let has_failed = outcome.is_err();
        conclude(outcome, &written, quiet);
        Ok(if has_failed { super::ERROR.into() } else { ExitCode::SUCCESS })
    }
}
