//! The functions that the library exports in place of the program's own.

#[macro_use]
mod export;
#[macro_use]
mod arch;

mod aliases;
mod api;
mod exec;
mod lifecycle;
mod loading;
mod malloc;
mod mappings;
#[cfg(target_arch = "x86_64")]
mod musl;
mod operators;
#[cfg(target_arch = "x86_64")]
mod patched;
mod protection;
mod requests;
mod stale;
mod syscall;
