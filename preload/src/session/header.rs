//! The header of the shared memory, and in it the mode, which every hook reads first.

use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::layout::{Header, mode};

use crate::sys::Pages;

/// The shared header is mapped over this, so a hook finds the mode with one instruction, and a
/// reference to it stays valid whatever happens to the connection.
// SAFETY: it holds only atomics.
pub static HEADER: Pages<Header> = unsafe { std::mem::zeroed() };

#[inline(always)]
pub fn header() -> &'static Header {
    HEADER.get()
}

#[inline(always)]
pub fn mode() -> u32 {
    header().mode.0.load(Relaxed)
}

pub fn set_mode(mode: u32) {
    header().mode.0.store(mode, Relaxed);
}

#[inline(always)]
pub fn is_recording() -> bool {
    matches!(mode(), mode::EXACT | mode::SAMPLING)
}
