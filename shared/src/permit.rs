//! The permit for coarse stamps: which thread of a process, if any, may give several events in a
//! row the same stamp. The collector grants it to a thread that is busy while the others rest.
//!
//! A repeated stamp is too early. That is harmless as long as no other thread has had an event since
//! the clock was read. So every thread checks the permit after it has read the clock, and revokes
//! another thread's before its hook returns: whatever depends on its event is then stamped precisely.
//!
//! The processor may do that check a little before it reads the clock. So a permit is first only
//! offered, and is granted if the offer still stands at the collector's next pass.
//!
//! Another thread may have been preempted between its check and publishing its event. Then an event
//! that is stamped before the start of a pass can depend on one that is published after it. So the
//! collector reads the head of the permit holder's ring first.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// From the lowest bit: `OFFERED`, `GRANTED`, the ring, and a serial number, by which a thread
/// tells a new grant from the one that it knew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Permit(u64);

const OFFERED: u64 = 1;
const GRANTED: u64 = 2;
const RING_SHIFT: u32 = 2;
const SERIAL_SHIFT: u32 = 20;
/// The serial number that rules out any further grant.
const NEVER: u64 = u64::MAX << SERIAL_SHIFT;
/// How many rings a permit can tell apart.
pub(crate) const MAX_RINGS: usize = 1 << (SERIAL_SHIFT - RING_SHIFT);

impl Permit {
    #[inline(always)]
    pub fn is_granted(self) -> bool {
        self.0 & GRANTED != 0
    }

    fn ring(self) -> Option<usize> {
        (self.0 & (OFFERED | GRANTED) != 0).then_some(self.latest_ring())
    }

    /// Also once it has been revoked.
    fn latest_ring(self) -> usize {
        (self.0 % (1 << SERIAL_SHIFT)) as usize >> RING_SHIFT
    }

    fn revoked(self) -> Self {
        Self(self.0 & !(OFFERED | GRANTED))
    }
}

/// The process's permit, in shared memory.
#[derive(Default)]
#[repr(transparent)]
pub struct SharedPermit(AtomicU64);

impl SharedPermit {
    #[inline(always)]
    pub fn get(&self) -> Permit {
        Permit(self.0.load(Relaxed))
    }

    /// For the thread of `ring`, which has just read the clock. Returns the permit as it is now.
    #[cold]
    #[inline(never)]
    pub fn revoke_from_others(&self, ring: usize) -> Permit {
        self.change(|old| match old.ring() {
            Some(holder) if holder != ring => old.revoked(),
            _ => old,
        })
    }

    /// For the collector, once a pass: `ring` is the only one in use, or none is. A second offer
    /// in a row grants the permit. Returns whether it is now offered or granted.
    pub fn offer(&self, ring: Option<usize>) -> bool {
        let new = self.change(|old| match ring.filter(|_| old.0 < NEVER) {
            None => old.revoked(),
            Some(_) if old.ring() == ring => Permit(old.0 | GRANTED),
            Some(ring) => {
                let serial = (old.0 >> SERIAL_SHIFT).wrapping_add(1) << SERIAL_SHIFT;
                Permit(serial | (ring as u64) << RING_SHIFT | OFFERED)
            }
        });
        new.ring().is_some()
    }

    /// Rules out coarse stamps for good. It must come before the first event of a child process.
    pub fn forbid(&self) {
        self.change(|old| Permit(old.revoked().0 | NEVER));
    }

    /// For the collector: the order in which to read the heads of so many rings.
    pub fn reading_order(&self, rings: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.get().latest_ring().min(rings);
        (first..rings).chain(0..first)
    }

    /// Writes only a change: even an exchange that fails takes the line from the threads' caches.
    fn change(&self, change: impl Fn(Permit) -> Permit) -> Permit {
        let changed = |old| Some(change(Permit(old)).0).filter(|&new| new != old);
        let (Ok(old) | Err(old)) = self.0.fetch_update(Release, Relaxed, changed);
        change(Permit(old))
    }
}
