//! `heaptrace tracer`, which is private: the process from which a collector uses ptrace.

use anyhow::{Context, Result};
use clap::Args;

use crate::process::tracer::{Job, Server, seccomp};
use crate::session::attach::{self, Process};

#[derive(Args)]
pub struct Tracer;

impl Tracer {
    pub fn run(self) -> Result<()> {
        let (server, job) = Server::accept().context("only heaptrace itself uses this command")?;
        match job {
            Job::Stop(target) => server.stop(target),
            Job::StopAtExit(target) => server.stop_at_exit(target),
            Job::Attach { pid, session } => {
                let (process, is_wanted) = (Process { pid }, || server.is_wanted());
                server.answer(attach::inject::start_recording(process, &session, &is_wanted));
            }
            Job::TryCopy => _ = server.answer(Ok(seccomp::try_copy())),
            Job::Detach { pid } => _ = server.answer(attach::inject::remove_hooks(Process { pid })),
        }
        Ok(())
    }
}
