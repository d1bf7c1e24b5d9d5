//! The collector's side of one image's shared memory. The program can write anything into it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use heaptrace_shared::futex;
use heaptrace_shared::layout::{self, Header, MAX_RINGS, mode};
use heaptrace_shared::patch::Unpatched;
use heaptrace_shared::ring::{Consumer, Corrupt};
use heaptrace_shared::session::Session;
use memmap2::{MmapOptions, MmapRaw};
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};

use super::handle::RecorderHandle;
use crate::system::files::descriptor_path;

pub struct SharedMemory {
    file: File,
    length: u64,
    header: Arc<SharedHeader>,
    has_waiter: bool,
}

pub struct SharedHeader {
    map: MmapRaw,
    closed: AtomicBool,
}

impl AsRef<Header> for SharedHeader {
    fn as_ref(&self) -> &Header {
        // SAFETY: the mapping is that long, can't shrink, and any bytes are a valid Header.
        unsafe { &*self.map.as_ptr().cast() }
    }
}

impl SharedMemory {
    pub fn open(received: Option<OwnedFd>) -> io::Result<Self> {
        let received = received.ok_or(nix::Error::EMFILE)?;
        // Unsealed, the program could cut the file short, and reading it would kill us.
        if fcntl(&received, FcntlArg::F_GET_SEALS)? & SealFlag::F_SEAL_SHRINK.bits() == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // A descriptor of our own, so that the program's lock ends with its last mapping.
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(descriptor_path(&received))
            .unwrap_or_else(|_| received.into());
        let length = file.metadata()?.len();
        if length < size_of::<Header>() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let map = MmapOptions::new().len(size_of::<Header>()).map_raw(&file)?;
        let header = Arc::new(SharedHeader { map, closed: AtomicBool::new(false) });
        Ok(Self { file, length, header, has_waiter: false })
    }

    pub fn header(&self) -> &Header {
        (*self.header).as_ref()
    }

    /// No process maps it any more: neither the image, nor a child that has yet to connect.
    pub fn is_unmapped(&self) -> bool {
        self.file.try_lock().is_ok()
    }

    /// Stops the program's hooks.
    pub fn stop_recording(&self) {
        let stopped = if self.pauses_at_end() { mode::PAUSED } else { mode::OFF };
        // A process that has turned recording off itself must never be resumed.
        let change = |old| (old != mode::OFF).then_some(stopped);
        _ = self.header().mode.0.fetch_update(Relaxed, Relaxed, change);
    }

    pub fn unpatched(&self) -> Option<Unpatched> {
        Unpatched::from_byte(self.header().unpatched.load(Relaxed))
    }

    pub fn pauses_at_end(&self) -> bool {
        self.header().pauses_at_end.load(Relaxed) != 0
    }

    /// Stops the hooks until the next attach, and gives the rings' memory back.
    pub fn pause(&self) {
        self.header().pauses_at_end.store(1, Relaxed);
        self.free_rings();
    }

    pub fn resident_bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |it| it.blocks() * 512)
    }

    /// Stops the hooks, and gives the rings' memory back.
    pub fn free_rings(&self) {
        self.stop_recording();
        let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        _ = fallocate(&self.file, flags, layout::ring_offset(0) as i64, self.length as i64);
    }

    /// The process has turned recording off for good, so its rings hold only older events.
    pub fn is_off(&self) -> bool {
        self.header().mode.0.load(Relaxed) == mode::OFF
    }

    /// Has a paused process record for `session`. Returns whether the process was paused.
    pub fn resume(&self, session: &Session) -> bool {
        let header = self.header();
        header.pauses_at_end.store(1, Relaxed);
        let was_paused = header.mode.0.load(Relaxed) == mode::PAUSED;
        if was_paused {
            // These are of an earlier recording.
            header.rings.store(0, Relaxed);
            header.lost.store(0, Relaxed);
            header.mailbox.take_messages(|_, _| {});
            header.start_recording(session.to_string().as_bytes());
        }
        was_paused
    }

    /// A descriptor that does not hold the program's lock.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.file.try_clone().map(OwnedFd::from)
    }

    /// The header, for another thread.
    pub fn shared_header(&self) -> Arc<SharedHeader> {
        self.header.clone()
    }

    /// The program's limit on file size applies to its memory file too.
    pub fn can_hold_a_ring(&self) -> bool {
        layout::ring_offset(1) <= self.length
    }

    /// How many rings are in use, given how many were.
    pub fn ring_count(&self, known: usize) -> Result<usize, Corrupt> {
        let count = self.header().rings.load(Acquire) as usize;
        let mode_is_valid = (mode::EXACT..=mode::OFF).contains(&self.header().mode.0.load(Relaxed));
        let fits = (known..=MAX_RINGS).contains(&count)
            && (count == 0 || layout::ring_offset(count) <= self.length);
        if mode_is_valid && fits { Ok(count) } else { Err(Corrupt) }
    }

    /// `index` is below [`Self::ring_count`].
    pub fn map_ring(&self, index: usize) -> io::Result<RingReader> {
        let map = MmapOptions::new()
            .offset(layout::ring_offset(index))
            .len(layout::ring_length(index))
            .map_raw(&self.file)?;
        // SAFETY: the mapping has that length, and is dropped with the consumer, which lends out
        // nothing for longer than the reader is borrowed.
        let ring = unsafe { layout::ring_at(map.as_ptr(), index) };
        Ok(RingReader { consumer: Consumer::new(ring), is_held_back: false, lost: 0, _map: map })
    }

    /// Starts a thread that wakes the recorder when the program raises its wake-up futex. Without
    /// that thread, the recorder still polls.
    pub fn forward_wakeups(&mut self, handle: &Arc<RecorderHandle>) {
        if std::mem::replace(&mut self.has_waiter, true) {
            return;
        }
        let (header, handle) = (self.header.clone(), handle.clone());
        let forward = move || loop {
            let wakeup = &(*header).as_ref().wakeup;
            let seen = wakeup.load(SeqCst);
            if header.closed.load(SeqCst) {
                return;
            }
            handle.wake();
            futex::wait(wakeup, seen, None);
        };
        _ = std::thread::Builder::new().name("wakeup".into()).stack_size(64 << 10).spawn(forward);
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        if self.has_waiter {
            self.header.closed.store(true, SeqCst);
            self.header().wake_collector();
        }
    }
}

pub struct RingReader {
    pub consumer: Consumer<'static>,
    /// Its thread is not woken when it gets room.
    pub is_held_back: bool,
    lost: u64,
    _map: MmapRaw,
}

impl RingReader {
    /// Gives the room of what has been read back to the thread, and wakes it if it waits.
    pub fn release(&mut self) {
        self.consumer.release();
        // Pairs with the thread's fence between saying that it waits and looking for room.
        fence(SeqCst);
        if self.waits() && !self.is_held_back {
            let waiting = &self.consumer.ring.control.waiting.0;
            waiting.store(0, Relaxed);
            futex::wake(waiting);
        }
    }

    pub fn waits(&self) -> bool {
        self.consumer.ring.control.waiting.0.load(Relaxed) != 0
    }

    /// How many events the thread has dropped since the last call.
    pub fn newly_lost(&mut self) -> Result<u64, Corrupt> {
        count_up(&mut self.lost, self.consumer.ring.control.lost.0.load(Relaxed))
    }
}

/// By how much a shared counter of events has risen.
pub fn count_up(seen: &mut u64, now: u64) -> Result<u64, Corrupt> {
    now.checked_sub(std::mem::replace(seen, now)).filter(|&rise| rise < 1 << 48).ok_or(Corrupt)
}
