//! All that `libheaptrace.so` and its collector agree on. Nothing here allocates, sets `errno` or
//! is a cancellation point, because it runs inside the program's calls to `malloc`.

pub mod arch;
pub mod attach;
pub mod clock;
pub mod eh_frame;
pub mod event;
pub mod fd;
pub mod futex;
pub mod layout;
pub mod loader_lock;
pub mod mailbox;
pub mod mapping_log;
pub mod musl;
pub mod patch;
pub mod permit;
pub mod program;
pub mod ring;
pub mod seccomp;
pub mod session;
pub mod stamper;

/// The version of the protocol, which changes with every change to this crate's source. A
/// library and a collector that differ in it refuse each other.
pub const PROTOCOL: &str =
    concat!("heaptrace-", env!("CARGO_PKG_VERSION"), "-", env!("SOURCE_HASH"));

pub const LIBRARY_NAME: &str = "libheaptrace.so";

/// The owner of an ELF note in the collector's executable, by which the library knows not to trace it.
pub const COLLECTOR_NOTE: &[u8; 12] = b"heaptrace\0\0\0";
