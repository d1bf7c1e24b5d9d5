//! Why the kernel refuses us ptrace on a process, and what to do about it.

use anyhow::{Error, anyhow};

use super::procfs::{self, Status};
use super::running::Process;

const CAP_SYS_PTRACE: u32 = 19;

/// `instead` is a way that needs no ptrace.
pub fn refusal(process: Process, instead: &str) -> Error {
    let user = nix::unistd::geteuid().as_raw();
    let owner = Status::of(process.pid).map_or(0, |status| status.number("Uid") as u32);
    let capabilities = Status::of(std::process::id())
        .and_then(|status| u64::from_str_radix(status.field("CapEff"), 16).ok());
    let is_capable = capabilities.is_some_and(|set| set >> CAP_SYS_PTRACE & 1 == 1);
    anyhow!("no permission: {}", explain(user, owner, is_capable, procfs::ptrace_scope(), instead))
}

fn explain(user: u32, owner: u32, is_capable: bool, scope: u64, instead: &str) -> String {
    match scope {
        3.. => format!("Yama forbids all use of ptrace (kernel.yama.ptrace_scope is 3); {instead}"),
        _ if is_capable => format!("a sandbox or security module forbids ptrace; {instead}"),
        _ if user == 0 => {
            "root lacks CAP_SYS_PTRACE here; give the container --cap-add=SYS_PTRACE, or run \
             heaptrace on its host"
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
    fn explain(user: u32, owner: u32, is_capable: bool, scope: u64) -> String {
        super::explain(user, owner, is_capable, scope, "HEAPTRACE_PAUSED")
    }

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
