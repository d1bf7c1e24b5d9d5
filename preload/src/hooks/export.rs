//! Entry points in assembly. They see the registers as the program left them, so unwinding starts
//! in the program's frame instead of ours. [`arch`](super::arch) writes these for each processor:
//!
//! - `export_with_caller!` exports a function of so many arguments as `target(arguments.., Caller)`.
//! - `export_with_detour!` exports one of up to three as `target(first, second, Caller)`, which
//!   returns a [`Detour`]. The target may leave out the arguments that it ignores.
//! - `export_malloc!` and `export_release!` are like the first, and `export_new!` like the second,
//!   but may begin with a fast path for a block that is not sampled.
//! - `export_for_stubs!` makes the entry points for patched functions, on x86-64.
//! - `export_with_site!` exports one of up to six as `target(six arguments, return address)`.
//! - `export_with_list!` exports `name(first, ...)` as `target(first, array of the others)`.
//! - `export_for_numbers!` exports `name(number, ...)` as `target` for seven numbers. Any other jumps
//!   on to `next`, once that is known, and so leaves no frame of ours.

/// Exports these lines of assembly as the function `$name`. Operands may follow a semicolon.
macro_rules! export {
    ($name:literal, $target:expr, $($line:expr),* $(; $($operands:tt)*)?) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    $($line,)*
                    ".cfi_endproc",
                    $($($operands)*)?
                    target = sym $target,
                )
            }
        };
    };
}

/// What an entry point does last: jump to `target` with the original arguments, or if that is 0,
/// return `result`. The jump leaves no frame of ours for an exception or a cancellation to cross.
#[repr(C)]
pub struct Detour {
    result: usize,
    target: usize,
}

impl Detour {
    pub fn to(target: usize) -> Self {
        Self { result: 0, target }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn with_first(first: usize, target: usize) -> Self {
        Self { result: first, target }
    }

    pub fn returning(result: usize) -> Self {
        Self { result, target: 0 }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn result(self) -> Option<usize> {
        (self.target == 0).then_some(self.result)
    }
}
