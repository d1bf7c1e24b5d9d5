//! What the library has in place of the C library and a runtime, which it can't use inside `malloc`.

#[macro_use]
mod arch;
mod c_library;
mod calls;
mod critical_section;
mod fork;
mod local;
mod no_libpthread;
mod startup;

pub use arch::{Pages, resolve_ifunc};
pub use c_library::*;
pub use calls::*;
pub use critical_section::{CriticalSection, Guarded, critical_section};
pub use fork::*;
pub use local::{Countdown, INTERNAL, RECORDING, local};
pub use startup::*;
