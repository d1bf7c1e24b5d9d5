//! What each recording thread owns: a ring and its last stack.
//!
//! glibc frees memory after a thread's destructors have run, so nothing marks a thread's end. A new
//! thread instead takes over from one that the kernel says is gone, and carries on in its ring.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::event::{Head, Kind, byte_payload};
use heaptrace_shared::layout;
use heaptrace_shared::session::Session;

use crate::exclusive::State;
use crate::local::local;
use crate::output::Output;
use crate::process::{self, Connection};
use crate::sys;
use crate::unwind::Stack;

/// Lies at the start of a mapping, which the memory of `stack` fills.
#[repr(C)]
pub struct Thread {
    /// See [`layout::own_mark`].
    mark: u64,
    length: usize,
    /// The process's epoch when the fields below were last made right.
    pub epoch: u32,
    pub output: Output,
    pub stack: Stack,
    owner: Owner,
    ring: (*mut c_void, usize),
    /// Its recording is over, and its ring leads nowhere. A hook may still be using both.
    is_retired: AtomicBool,
    /// Threads form a circle, and retired ones a list.
    next: *mut Thread,
}

/// No epoch of the process: those are odd, or 0 after a fork.
pub const STALE: u32 = 2;

#[derive(Clone, Copy)]
struct Owner {
    /// 0 if unknown, because a `vfork` child made the thread's first call.
    tid: u32,
    /// glibc gives this to a new thread only when the old one is gone.
    handle: libc::pthread_t,
}

pub struct Threads {
    /// Where the search for an ended thread goes on.
    cursor: *mut Thread,
    count: usize,
    retired: *mut Thread,
}

/// How many threads a new one looks at. About one in as many then stays unused.
const SEARCH: usize = 16;

impl Threads {
    fn claim(&mut self, connection: &mut Connection, session: &Session) -> Option<*mut Thread> {
        let tid =
            if process::is_own_image() { rustix::thread::gettid().as_raw_pid() as u32 } else { 0 };
        // SAFETY: the call has no preconditions.
        let owner = Owner { tid, handle: unsafe { libc::pthread_self() } };
        let thread = self.find_ended(owner).or_else(|| self.add(connection, session, owner))?;
        // SAFETY: no other thread is using it.
        unsafe {
            (*thread).owner = owner;
            (*thread).stack.move_to(owner.handle as usize);
        }
        Some(thread)
    }

    fn find_ended(&mut self, new: Owner) -> Option<*mut Thread> {
        let pid = sys::pid();
        (0..self.count.min(SEARCH)).find_map(|_| {
            // SAFETY: these fields change only inside `exclusive`.
            let old = unsafe {
                self.cursor = (*self.cursor).next;
                (*self.cursor).owner
            };
            let gone = old.handle == new.handle
                || (old.tid != 0 && new.tid != 0 && sys::thread_is_gone(pid, old.tid));
            gone.then_some(self.cursor)
        })
    }

    fn add(
        &mut self,
        connection: &mut Connection,
        session: &Session,
        owner: Owner,
    ) -> Option<*mut Thread> {
        let length = size_of::<Thread>() + Stack::bytes(session.max_depth);
        let thread = sys::map(length)?.as_ptr().cast::<Thread>();
        // SAFETY: the mapping is new and long enough, and the circle is ours inside `exclusive`.
        unsafe {
            let Some(ring) = connection.add_ring() else {
                _ = rustix::mm::munmap(thread.cast(), length);
                return None;
            };
            thread.write(Thread {
                mark: layout::own_mark(thread as u64),
                epoch: STALE,
                output: Output::new(layout::ring_at(ring.0.cast(), ring.1), ring.1, session.clock),
                stack: Stack::new(thread.add(1).cast(), session.max_depth),
                owner,
                ring,
                length,
                is_retired: AtomicBool::new(false),
                next: thread,
            });
            if !self.cursor.is_null() {
                std::ptr::swap(&raw mut (*thread).next, &raw mut (*self.cursor).next);
            }
        }
        self.cursor = thread;
        self.count += 1;
        if self.count == 2 {
            // The first thread must start to fence its stamps.
            process::refresh_threads();
        }
        Some(thread)
    }

    /// Takes all rings out of use. Each thread gives its own up when it next records.
    pub fn retire(&mut self) {
        let pid = sys::pid();
        self.unmap_retired(|_, owner| owner.tid != 0 && sys::thread_is_gone(pid, owner.tid));
        let mut next = std::mem::replace(&mut self.cursor, null_mut());
        for _ in 0..std::mem::take(&mut self.count) {
            // SAFETY: a hook that is at work touches none of these fields, and may write to zeros.
            unsafe {
                let thread = next;
                next = std::mem::replace(&mut (*thread).next, self.retired);
                self.retired = thread;
                (*thread).is_retired.store(true, Relaxed);
                sys::blank((*thread).ring.0, layout::ring_length((*thread).ring.1));
            }
        }
        process::refresh_threads();
    }

    /// `is_unused` must hold only for those that no hook will touch again.
    fn unmap_retired(&mut self, is_unused: impl Fn(*mut Thread, Owner) -> bool) {
        let mut link = &raw mut self.retired;
        // SAFETY: the list is ours inside `exclusive`.
        unsafe {
            while !(*link).is_null() {
                let thread = *link;
                if is_unused(thread, (*thread).owner) {
                    *link = (*thread).next;
                    _ = rustix::mm::munmap((*thread).ring.0, layout::ring_length((*thread).ring.1));
                    _ = rustix::mm::munmap(thread.cast(), (*thread).length);
                } else {
                    link = &raw mut (*thread).next;
                }
            }
        }
    }

    /// In a forked child, unmaps the parent's threads. If a signal handler forked in the middle of
    /// a hook, that hook goes on, and is left memory to write to.
    pub fn drop_inherited(&mut self, in_hook: bool) {
        let own = local().thread.replace(null_mut());
        self.unmap_retired(|thread, _| !(in_hook && thread == own));
        self.retired = null_mut();
        let mut next = std::mem::replace(&mut self.cursor, null_mut());
        for _ in 0..std::mem::take(&mut self.count) {
            let thread = next;
            // SAFETY: the other threads do not exist in this process.
            unsafe {
                next = (*thread).next;
                let (ring, index) = (*thread).ring;
                if in_hook && thread == own {
                    sys::blank(ring, layout::ring_length(index));
                } else {
                    _ = rustix::mm::munmap(ring, layout::ring_length(index));
                    _ = rustix::mm::munmap(thread.cast(), (*thread).length);
                }
            }
        }
    }
}

/// Whether the calling thread's ring is from an earlier recording.
pub fn is_retired() -> bool {
    let thread = local().thread.get();
    // SAFETY: it stays mapped until this thread gives it up.
    !thread.is_null() && unsafe { (*thread).is_retired.load(Relaxed) }
}

/// Gives the calling thread a ring if it has none, and brings it and the collector up to date.
pub fn refresh(state: &mut State, session: &Session) -> Option<&'static mut Thread> {
    if is_retired() {
        let own = local().thread.replace(null_mut());
        state.threads.unmap_retired(|thread, _| thread == own);
    }
    if local().thread.get().is_null() {
        let Some(thread) = state.threads.claim(&mut state.connection, session) else {
            // Trying again at every event would cost several system calls each.
            crate::output::stall();
            return None;
        };
        local().thread.set(thread);
        crate::hooks::notice_signal_stack_after_attach();
    }
    // SAFETY: it is this thread's, and the hook that called is its only one at work.
    let thread = unsafe { &mut *local().thread.get() };
    let epoch = process::epoch();
    thread.stack.forget();
    thread.output.set_alone(state.threads.count == 1);
    let head = Head { kind: Kind::Thread, address: 0, value: thread.owner.tid.into(), detail: 0 };
    let told = thread.output.long(head, byte_payload(&sys::thread_name()))
        && state.modules.announce(&mut thread.output);
    thread.epoch = if told { epoch } else { STALE };
    told.then_some(thread)
}
