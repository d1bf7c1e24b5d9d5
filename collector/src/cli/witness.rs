//! `heaptrace witness`, which is private: it sees how a program ends that has outlived its collector.

use std::io::{Write, stdin, stdout};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::session::{self, launch};

#[derive(Args)]
pub struct Witness {
    trace: PathBuf,
}

impl Witness {
    /// Prints the trace's path if it has added to it, so that a supervisor can give the summary.
    pub fn run(self) -> Result<()> {
        launch::close_descriptors(3, -1);
        let collector = UnixStream::from(stdin().as_fd().try_clone_to_owned()?);
        let Some(witness) = session::Witness::wait(&collector, &self.trace) else { return Ok(()) };
        witness.watch()?;
        stdout().write_all(self.trace.as_os_str().as_bytes())?;
        Ok(stdout().flush()?)
    }
}
