use std::arch::asm;

pub const ELF_MACHINE: u16 = libc::EM_AARCH64;

/// How a seccomp filter knows this processor.
pub const AUDIT_ARCH: u32 = 0xc000_00b7;

/// The counter may tick only every 40 ns, so two events that depend on each other could tie.
pub const CYCLE_CLOCK_SOURCE: Option<&str> = None;

/// `clock_gettime` may read the counter before an earlier load has its value.
pub const CLOCK_NEEDS_FENCE: bool = true;

#[inline(always)]
pub fn cycles() -> u64 {
    let ticks;
    // SAFETY: Linux lets programs read this register, or reads it for them.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}

/// Later instructions wait for earlier ones, and for the values of earlier loads.
#[inline(always)]
pub fn instruction_fence() {
    // SAFETY: barriers change no state.
    unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) }
}

/// A return address without its signature. Processors that can't sign ignore the instruction.
#[inline(always)]
pub fn unsigned(mut address: usize) -> usize {
    // SAFETY: it changes only this register.
    unsafe { asm!("xpaclri", inout("lr") address, options(nostack, pure, nomem, preserves_flags)) };
    address
}

/// There is no code here to finish a system call that a stop has cut short.
pub fn resume_address() -> u64 {
    0
}
