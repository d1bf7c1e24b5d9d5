//! `libheaptrace.so`: the part of heaptrace that runs inside the traced program.
//!
//! The library starts no thread, keeps no descriptor, installs no signal handler, leaves `errno`
//! alone and reaches no cancellation point. The common case takes no lock and makes no system call.
//! Everything else runs in the [critical section](sys::critical_section).
//!
//! Each folder uses only those above it, and the last two do not use each other.
//!
//! | Folder | Job |
//! |---|---|
//! | [`sys`] | System calls, thread-local storage and the critical section |
//! | [`loader`] | The loaded objects and their symbols: where a hook passes its call on to |
//! | [`session`] | The collector: finding it, the memory shared with it, and waiting for it |
//! | [`patch`] | Leading the entry points of an allocator inside a module to the hooks |
//! | [`unwind`] | Reading the program's stack |
//! | [`record`] | Starting up, and turning a call into events in the thread's ring |
//! | [`hooks`] | The functions that the library exports in place of the program's own |
//! | [`attach`] | The function that the collector calls in a running program |

#[macro_use]
mod sys;

mod attach;
mod hooks;
mod loader;
mod patch;
mod record;
mod session;
mod unwind;

// Linked in, so that preloading does not bring libgcc_s into a program that lacks it.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}
