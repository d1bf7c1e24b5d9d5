//! Why a process can't be attached to, and what to do about it. Each completes "can't attach: ...".

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use heaptrace_shared::program::{self, Obstacle};
use nix::errno::Errno;

use crate::process::Process;
use crate::process::arch::stub;
use crate::process::procfs::{self, Status};

const CAP_SYS_PTRACE: u32 = 19;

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
    let user = nix::unistd::geteuid().as_raw();
    let owner = Status::of(process.pid).map_or(0, |status| status.number("Uid") as u32);
    let capabilities = Status::of(std::process::id())
        .and_then(|status| u64::from_str_radix(status.field("CapEff"), 16).ok());
    let is_capable = capabilities.is_some_and(|set| set >> CAP_SYS_PTRACE & 1 == 1);
    anyhow!("no permission: {}", explain(user, owner, is_capable, procfs::ptrace_scope()))
}

fn explain(user: u32, owner: u32, is_capable: bool, scope: u64) -> String {
    let paused = "start the program with HEAPTRACE_PAUSED=1, which needs no ptrace";
    match scope {
        3.. => format!("Yama forbids all use of ptrace (kernel.yama.ptrace_scope is 3); {paused}"),
        _ if is_capable => format!("a sandbox or security module forbids ptrace; {paused}"),
        _ if user == 0 => {
            "root lacks CAP_SYS_PTRACE here; give the container --cap-add=SYS_PTRACE, or attach \
             from its host"
                .into()
        }
        _ if user != owner => {
            format!("it belongs to user {owner}; run heaptrace as root, with sudo")
        }
        1.. => format!(
            "Yama lets only root use ptrace on it (kernel.yama.ptrace_scope is {scope}); use sudo, \
             or `sysctl kernel.yama.ptrace_scope=0`"
        ),
        0 => "it has changed its user or made itself undumpable; run heaptrace as root, with sudo"
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::explain;

    #[test]
    fn yama_is_blamed_only_where_it_is_the_cause() {
        assert!(explain(1000, 1000, false, 1).contains("ptrace_scope is 1"));
        assert!(explain(1000, 1000, false, 2).contains("sudo"));
        assert!(explain(0, 1000, true, 3).contains("HEAPTRACE_PAUSED"));
        assert!(explain(1000, 33, false, 1).contains("user 33"));
        assert!(explain(0, 33, false, 1).contains("SYS_PTRACE"));
        assert!(!explain(1000, 1000, false, 0).contains("Yama"));
    }
}
