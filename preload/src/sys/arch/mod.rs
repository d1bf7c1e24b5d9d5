//! The few primitives that each processor has in its own assembly:
//!
//! - `local_address()` is the calling thread's copy of the thread-local symbol `heaptrace_local`.
//! - `syscall(number, arguments)` returns the result or the negated error number.
//! - `call_on_stack(argument, function, top)` calls `function(argument)` on another stack. `top`
//!   must be aligned to 16 bytes, and end enough memory that nothing else uses.
//! - `resolve_ifunc(resolver)` takes the address of an `STT_GNU_IFUNC` symbol, and returns that of
//!   the implementation that it picks.
//! - `TRAP` is four bytes of code that crash.

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
