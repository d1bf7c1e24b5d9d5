//! The threads that may have been stopped inside jemalloc. Where that is linked in and stripped, no
//! address of code tells, so it is any thread that runs or waits for a lock.

use nix::libc;

use crate::allocators::allocator::StoppedProcess;
use crate::process::arch::STACK_POINTER;

/// The innermost frames of a call that fills a cache or makes a large block lie within so many bytes.
const FRAMES: u64 = 1536;

pub struct Calls {
    pub count: usize,
    /// The registers of those that are in no system call, sorted.
    registers: Vec<u64>,
    /// The registers and innermost frames of all of them, sorted.
    words: Vec<u64>,
}

impl Calls {
    pub fn of(process: &StoppedProcess) -> Self {
        let mut calls = Self { count: 0, registers: Vec::new(), words: Vec::new() };
        for registers in process.threads.iter().map(|thread| &thread.registers) {
            match registers.system_call {
                None => calls.registers.extend(registers.general),
                Some(call) if call.number == libc::SYS_futex => {}
                Some(call) if call.was_asleep() || call.number == libc::SYS_exit_group => continue,
                Some(_) => {}
            }
            let top = registers.general[STACK_POINTER];
            let frames = process.memory.words(top..top.saturating_add(FRAMES));
            calls.words.extend(frames.map(|it| it.1).chain(registers.general));
            calls.count += 1;
        }
        calls.registers.sort_unstable();
        calls.words.sort_unstable();
        calls
    }

    /// Whether a running thread has this address in a register.
    pub fn are_at(&self, address: u64) -> bool {
        self.registers.binary_search(&address).is_ok()
    }

    /// Whether a call may be at work on an address from `first` to `last`.
    pub fn may_use(&self, first: u64, last: u64) -> bool {
        self.words.get(self.words.partition_point(|&it| it < first)).is_some_and(|&it| it <= last)
    }
}
