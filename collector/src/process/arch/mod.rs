//! All that depends on the processor of another process.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod common;
#[cfg(target_arch = "x86_64")]
pub mod stub;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use common::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// The address in `word`, if that has a tag in its high bits and may point to a structure.
#[inline]
pub fn untagged(word: u64) -> Option<u64> {
    (word >> ADDRESS_BITS != 0 && word.is_multiple_of(8))
        .then_some(word & ((1 << ADDRESS_BITS) - 1))
}
