//! Marks the library as fit for a shadow stack. The loader turns that off for the whole process if
//! one library lacks the mark, and stable Rust puts it on no object file.
//!
//! The mark is true while every `ret` goes back to the instruction after its own `call`, which
//! `tests/cases/shadow_stack.c` checks. Compiled Rust has no landing pads, so the library claims
//! neither IBT nor BTI.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| it == "x86_64") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,shstk");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
