//! Hides a stop from the system call that a thread is in.
//!
//! To the kernel a stop is like a signal. What it then does to a blocking call depends on its class:
//!
//! | Class | The kernel | We |
//! |---|---|---|
//! | Most: `read`, `futex`, `poll`, `select`, `nanosleep`, `wait4` | Goes on with the time that is left | Do nothing |
//! | No timeout: `epoll_wait`, `semop`, `sigwaitinfo` | Fails with `EINTR` | Have it start again |
//! | A timeout among the arguments (`timeouts`) | Fails, or starts the timeout over | Call it with the time that is left |
//! | On a socket with a timeout (`transfers`) | Fails with `EINTR` | `poll` for the time that is left, then call it |
//! | Partly done (`transfers`) | Returns a short count | Call it for the rest, and add up |
//!
//! The thread makes these calls itself, in [`resume`]. Its registers are set as if it had been
//! interrupted in the first of them, so a signal that has a handler still ends the call.
//! `in_place` does what it can for a process without that code.

mod call;
mod frame;
mod in_place;
mod plan;
mod sleep;
mod timeouts;
mod transfers;

use heaptrace_shared::arch::resume;
use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::seccomp::{POLLING, RESTARTING};
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;

use self::call::{Call, EINTR};
use self::frame::Resuming;
pub use self::frame::program_registers;
pub use self::in_place::wait_for_transfers;
use self::plan::Plan;
pub use self::sleep::Sleep;
use super::protocol::Target;
use super::seccomp::Sandbox;
use crate::process::arch::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND};
use crate::process::memory::LiveMemory;
use crate::process::procfs::{self, thread_ids};

/// Where the library has the code of [`resume`]. The program tells the address, so it is checked.
pub fn resume_code(Target { pid, resume_code }: Target) -> Option<u64> {
    let mut found = vec![0; resume::code().len()];
    // A main thread that has ended shows no memory.
    let mut threads = thread_ids(pid).into_iter();
    threads.any(|tid| LiveMemory(tid).read_some(resume_code, &mut found).is_ok());
    (found == resume::code()).then_some(resume_code)
}

#[derive(Default)]
pub struct CallRepair {
    clocks: sleep::Clocks,
    c_library: in_place::CLibraryCode,
}

impl CallRepair {
    /// Thread `tid` has just stopped, out of `sleep`. Its process may have the `code` of [`resume`].
    pub fn repair(&mut self, tid: u32, sleep: Sleep, code: Option<u64>) {
        let Ok(mut now) = ptrace::getregs(procfs::pid(tid)) else { return };
        // `syscall` leaves the address that follows it in rcx.
        if (now.orig_rax as i64) < 0 || now.rcx != now.rip {
            return;
        }
        let resuming = Resuming::find(tid, &now);
        let call = match &resuming {
            Some(resuming) => resuming.call_so_far(&mut now),
            None => Call::new(tid, now.into()),
        };
        let Some(call) = call else { return };
        let program = resuming.map_or(now, |it| it.program_registers(&now));
        let planned = self.plan(&call, &program, &sleep);
        let is_forbidden = planned.is_some() && now.rax as i64 == ERESTART_RESTARTBLOCK;
        let resumed = planned.and_then(|plan| match code {
            Some(code) => plan.write(&call, program, code),
            None if self.c_library.holds(tid, now.rip) => plan.write_in_place(&call, now),
            None => None,
        });
        let registers = resumed.unwrap_or_else(|| {
            // The kernel is to start the call again. But an interrupted `close` has done its work.
            if is_forbidden || (now.rax as i64 == EINTR && call.number != libc::SYS_close) {
                now.rax = ERESTARTNOHAND as u64;
            }
            now
        });
        _ = ptrace::setregs(procfs::pid(tid), registers);
    }

    /// `None` if the call needs no more than to start again, or can't be helped.
    fn plan(&mut self, call: &Call, program: &user_regs_struct, sleep: &Sleep) -> Option<Plan> {
        let mut new_plan = || {
            let now = monotonic_nanos();
            let fell_asleep = || now - self.clocks.nanos_asleep(call.tid, sleep).min(now);
            let began = call.began.unwrap_or_else(fell_asleep);
            Plan::new(program.rsp, began, now)
        };
        if call.interruption == Some(ERESTART_RESTARTBLOCK) {
            // The kernel goes on through a system call that the program itself never makes.
            let is_allowed = call.number == libc::SYS_restart_syscall
                || Sandbox::of(call.tid).passes(RESTARTING);
            return (!is_allowed).then(|| timeouts::sleep_again(call, new_plan())).flatten();
        }
        if timeouts::has_one(call.number) {
            return timeouts::wait_again(call, new_plan);
        }
        transfers::finish(call, || (new_plan(), Sandbox::of(call.tid).passes(POLLING)))
    }
}
