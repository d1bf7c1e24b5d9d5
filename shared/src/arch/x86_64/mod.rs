pub mod frames;
mod instruction;
pub mod resume;

use std::arch::x86_64::{_mm_lfence, _rdtsc};

pub const ELF_MACHINE: u16 = libc::EM_X86_64;

/// How a seccomp filter knows this processor.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

/// The kernel's name for the clock source that `cycles` reads.
pub const CYCLE_CLOCK_SOURCE: Option<&str> = Some("tsc");

/// `clock_gettime` itself waits for earlier loads.
pub const CLOCK_NEEDS_FENCE: bool = false;

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

/// Later instructions wait for earlier ones.
#[inline(always)]
pub fn instruction_fence() {
    // SAFETY: SSE2 is part of x86-64.
    unsafe { _mm_lfence() }
}

/// Return addresses have no signatures here.
pub fn unsigned(address: usize) -> usize {
    address
}

/// Where this program has the code of [`resume`].
pub fn resume_address() -> u64 {
    resume::code().as_ptr() as u64
}
