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

mod frame;
mod plan;
mod sleep;
mod timeouts;
mod transfers;

use heaptrace_shared::arch::resume;
use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::seccomp::{POLLING, RESTARTING};
use libc::user_regs_struct;
use nix::sys::ptrace;

use self::frame::Resuming;
pub use self::frame::program_registers;
use self::plan::Plan;
pub use self::sleep::Sleep;
use super::sandbox::Sandbox;
use super::{Target, tracee};
use crate::process::LiveMemory;
use crate::process::arch::{ERESTART_RESTARTBLOCK, ERESTARTNOHAND};

const EINTR: i64 = -libc::EINTR as i64;

/// The program's call, as far as it has come.
struct Call {
    tid: u32,
    number: i64,
    arguments: [u64; 6],
    /// The bytes, messages or events that it would return now.
    done: u64,
    /// The kernel's code for how it was interrupted. `None` if it has returned `done`.
    interruption: Option<i64>,
    /// When its timeout began, if the thread was stopped in it before.
    began: Option<u64>,
}

impl Call {
    fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        frame::words(self.tid, address)
    }
}

pub struct Mender {
    /// Where the process has the code of [`resume`], if it has.
    code: Option<u64>,
    clocks: sleep::Clocks,
}

impl Mender {
    pub fn with_code(code: Option<u64>) -> Self {
        Self { code, clocks: sleep::Clocks::default() }
    }

    /// The address is the program's word, so it is checked.
    pub fn for_library(Target { pid, resume_code }: Target) -> Self {
        let mut found = vec![0; resume::code().len()];
        // A main thread that has ended shows no memory.
        let mut threads = crate::process::procfs::thread_ids(pid).into_iter();
        threads.any(|tid| LiveMemory(tid).read_some(resume_code, &mut found).is_ok());
        Self::with_code((found == resume::code()).then_some(resume_code))
    }

    /// Thread `tid` has just stopped, out of `sleep`.
    pub fn mend(&mut self, tid: u32, sleep: Sleep) {
        let Ok(mut now) = ptrace::getregs(tracee::pid(tid)) else { return };
        // `syscall` leaves the address that follows it in rcx.
        if (now.orig_rax as i64) < 0 || now.rcx != now.rip {
            return;
        }
        let resuming = Resuming::find(tid, &now);
        let call = match &resuming {
            Some(resuming) => resuming.take_stock(&mut now),
            None => first_call(tid, &now),
        };
        let Some(call) = call else { return };
        let program = resuming.map_or(now, |it| it.program_registers(&now));
        let planned = self.plan(&call, &program, &sleep);
        let resumed =
            planned.zip(self.code).and_then(|(plan, code)| plan.write(&call, program, code));
        let registers = resumed.unwrap_or_else(|| {
            // Only `close` has done its work when it fails so.
            if now.rax as i64 == EINTR && call.number != libc::SYS_close {
                now.rax = ERESTARTNOHAND as u64;
            }
            now
        });
        _ = ptrace::setregs(tracee::pid(tid), registers);
    }

    /// `None` if the call needs no more than to start again, or can't be helped.
    fn plan(&mut self, call: &Call, program: &user_regs_struct, sleep: &Sleep) -> Option<Plan> {
        let mut new_plan = || {
            let now = monotonic_nanos();
            let began = call
                .began
                .unwrap_or_else(|| now - self.clocks.nanos_asleep(call.tid, sleep).min(now));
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
        transfers::go_on(call, || (new_plan(), Sandbox::of(call.tid).passes(POLLING)))
    }
}

fn first_call(tid: u32, it: &user_regs_struct) -> Option<Call> {
    let result = it.rax as i64;
    (result >= 0 || is_interruption(result)).then_some(Call {
        tid,
        number: it.orig_rax as i64,
        arguments: [it.rdi, it.rsi, it.rdx, it.r10, it.r8, it.r9],
        done: result.max(0) as u64,
        interruption: (result < 0).then_some(result),
        began: None,
    })
}

/// The kernel's other codes for a restart need no help.
fn is_interruption(result: i64) -> bool {
    [EINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK].contains(&result)
}
