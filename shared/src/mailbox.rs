//! Messages that belong to no thread's ring: a program is being started, or can't be traced.
//!
//! Any thread may post one, and so may a `vfork` child. Posting never waits.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::program::Obstacle;

/// A process is starting a program, which will connect by itself unless there is an obstacle.
#[derive(Clone, Copy, Debug)]
pub struct ExecMessage {
    /// Taken before the call.
    pub stamp: u64,
    /// As the process itself sees it.
    pub pid: u32,
    /// Cancels the message with the same stamp.
    pub failed: bool,
    pub obstacle: Option<Obstacle>,
}

#[repr(C)]
pub struct Mailbox {
    /// Not 0 if a slot may be full.
    has_mail: AtomicU32,
    /// Not 0 if a message with an obstacle found no free slot.
    overflowed: AtomicU32,
    slots: [Slot; OBSTACLE_SLOTS.end],
}

// Which slots a message may take, so that the usual kind can't crowd out the others. Failures are
// read first, so none is seen before the message that it cancels.
const FAILURE_SLOTS: Range<usize> = 0..128;
const PLAIN_SLOTS: Range<usize> = 128..192;
const OBSTACLE_SLOTS: Range<usize> = 128..224;

#[repr(C)]
struct Slot {
    stamp: AtomicU64,
    state: AtomicU32,
    pid: AtomicU32,
    failed: AtomicU8,
    obstacle: AtomicU8,
    /// The end of its path.
    program: [AtomicU8; 102],
}

const FREE: u32 = 0;
const FILLING: u32 = 1;
const FULL: u32 = 2;

impl Mailbox {
    /// Returns whether there was room.
    pub(crate) fn post(&self, message: ExecMessage, program: &[u8]) -> bool {
        let claim =
            |slot: &&Slot| slot.state.compare_exchange(FREE, FILLING, Acquire, Relaxed).is_ok();
        let allowed = match message {
            ExecMessage { failed: true, .. } => FAILURE_SLOTS,
            ExecMessage { obstacle: None, .. } => PLAIN_SLOTS,
            _ => OBSTACLE_SLOTS,
        };
        let Some(slot) = self.slots[allowed].iter().find(claim) else {
            self.overflowed.fetch_or(message.obstacle.is_some().into(), Relaxed);
            return false;
        };
        slot.stamp.store(message.stamp, Relaxed);
        slot.pid.store(message.pid, Relaxed);
        slot.failed.store(message.failed.into(), Relaxed);
        slot.obstacle.store(message.obstacle.map_or(0, |obstacle| obstacle as u8), Relaxed);
        store_text(&slot.program, &program[program.len().saturating_sub(slot.program.len())..]);
        // Pairs with the load in `take_messages`.
        slot.state.store(FULL, Release);
        self.has_mail.fetch_or(1, Release);
        true
    }

    /// Whether a message about a program that can't be traced was dropped since the last call.
    pub fn take_overflow(&self) -> bool {
        self.overflowed.load(Relaxed) != 0 && self.overflowed.swap(0, Relaxed) != 0
    }

    /// Passes each message and its program's path to `take`, in no particular order.
    pub fn take_messages(&self, mut take: impl FnMut(ExecMessage, &mut dyn Iterator<Item = u8>)) {
        if self.has_mail.load(Relaxed) == 0 || self.has_mail.swap(0, Acquire) == 0 {
            return;
        }
        for slot in self.slots.iter().filter(|it| it.state.load(Acquire) == FULL) {
            let message = ExecMessage {
                stamp: slot.stamp.load(Relaxed),
                pid: slot.pid.load(Relaxed),
                failed: slot.failed.load(Relaxed) != 0,
                obstacle: Obstacle::from_byte(slot.obstacle.load(Relaxed)),
            };
            let bytes = slot.program.iter().map(|byte| byte.load(Relaxed));
            take(message, &mut bytes.take_while(|&byte| byte != 0));
            // Pairs with the exchange in `post`.
            slot.state.store(FREE, Release);
        }
    }
}

/// Stores as much of `text` and a closing zero as fits.
pub(crate) fn store_text(cells: &[AtomicU8], text: &[u8]) {
    cells.iter().zip(text.iter().chain(&[0])).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
}
