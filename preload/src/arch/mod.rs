//! What depends on the processor: entry points, thread-local storage and unwind rules.

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

// Even a `const` thread_local! calls __tls_get_addr, which may call malloc.
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".p2align 3",
    ".globl heaptrace_local",
    ".hidden heaptrace_local",
    "heaptrace_local: .zero {size}",
    ".popsection",
    size = const size_of::<crate::local::Local>(),
);
