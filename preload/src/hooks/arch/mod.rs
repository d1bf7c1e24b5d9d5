//! Each processor's entry points, which [`export`](super::export) describes.

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64_stubs;
