//! Keeps a library that is built against a glibc before 2.34 from needing `libpthread.so.0`, which
//! a running program may have no way to load.

// Both define the likes of `close`, and the linker takes the first.
#[link(name = "c")]
unsafe extern "C" {}

// Rust's standard library names these functions for thread-local destructors, of which we have
// none. The definitions here are not exported, and never run.
std::arch::global_asm!(
    ".pushsection .text",
    ".balign 4",
    ".irp name, key_create, key_delete, getspecific, setspecific",
    ".globl pthread_\\name",
    ".hidden pthread_\\name",
    "pthread_\\name:",
    ".endr",
    ".long {trap}",
    ".popsection",
    trap = const super::arch::TRAP,
);
