//! Why a process can't be attached to, and what to do about it. Each completes "can't attach: ...".

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use heaptrace_shared::program::{self, Obstacle};
use nix::errno::Errno;

use crate::process::arch::stub;
use crate::process::procfs::Status;
use crate::process::{Process, permission};

/// The reasons that show without stopping the process.
pub fn of_process(process: Process) -> Result<()> {
    let Some((_, status)) = process.live_thread() else { bail!("it has ended") };
    ensure!(!status.field("VmSize").is_empty(), "it has ended, or is a part of the kernel");
    of_tracer(process.pid)?;
    ensure!(status.state() != 'T', "it is stopped; let it go on with `kill -CONT {}`", process.pid);
    let path = CString::new(process.path("exe").into_os_string().into_vec())?;
    match program::obstacle(&path) {
        Some(Obstacle::Static) => {
            bail!("it is statically linked, so it can't load our library; link it dynamically")
        }
        Some(Obstacle::OtherProcessor) => {
            bail!("it is a 32-bit program, or one for another processor; build it for 64 bits")
        }
        Some(obstacle @ (Obstacle::Sanitizer | Obstacle::Heaptrace)) => bail!(obstacle.reason()),
        _ => stub::check(&status),
    }
}

/// Fails if a debugger traces it. Another heaptrace does so only for a moment, which is waited out.
fn of_tracer(id: u32) -> Result<()> {
    let tracer = || Status::of(id).map_or(0, |status| status.number("TracerPid") as u32);
    for _ in 0..20 {
        if tracer() == 0 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let pid = tracer();
    let name = Status::of(pid).map_or(String::new(), |status| status.field("Name").to_owned());
    bail!(
        "it is being traced by {name} (pid {pid}), and can have only one tracer; detach that first"
    )
}

/// The thread could not be stopped. `Ok` if another try may work.
pub fn of_thread(process: Process, id: u32, error: Errno) -> Result<()> {
    let status = Status::of(id).filter(Status::is_alive);
    match status.filter(|_| matches!(error, Errno::EPERM | Errno::EACCES)) {
        Some(status) if status.number("TracerPid") != 0 => of_tracer(id),
        // A thread that is ending refuses too, so only a refusal by the main thread counts.
        Some(_) if id == process.pid => Err(of_permission(process)),
        _ => Ok(()),
    }
}

/// Its memory or its mappings could not be opened.
pub fn of_memory(process: Process, error: io::Error) -> Error {
    match error.kind() {
        _ if process.live_thread().is_none() => anyhow!("it has ended"),
        ErrorKind::PermissionDenied => of_permission(process),
        _ => anyhow!("its memory can't be read: {error}"),
    }
}

fn of_permission(process: Process) -> Error {
    permission::refusal(process, "start the program with HEAPTRACE_PAUSED=1, which needs no ptrace")
}
