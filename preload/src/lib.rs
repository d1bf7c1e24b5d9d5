//! `libheaptrace.so`: the part of heaptrace that runs inside the traced program.
//!
//! A call passes through [`hooks`] to [`recorder`], which has [`unwind`] read the stack and writes
//! an event to the ring of its [`thread`]. The library starts no thread, keeps no descriptor,
//! installs no signal handler, leaves `errno` alone and reaches no
//! cancellation point. The common case takes no lock and makes no system call; everything else runs
//! inside [`exclusive`].

#[macro_use]
mod arch;
mod attach;
mod exclusive;
mod hooks;
mod loader;
mod local;
mod no_libpthread;
mod output;
mod process;
mod recorder;
mod sampler;
mod sys;
mod thread;
mod unwind;

// Linked in, so that preloading does not bring libgcc_s into a program that lacks it.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}
