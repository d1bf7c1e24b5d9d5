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

use crate::loader::next;
use crate::session::{Output, connection, heartbeat};
use crate::sys::{self, CriticalSection, Guarded, STALE_EPOCH, local};
use crate::unwind::{Stack, modules};

/// Lies at the start of a mapping, which the memory of `stack` fills.
#[repr(C)]
pub struct Thread {
    /// See [`layout::own_mark`].
    mark: u64,
    length: usize,
    /// The process's epoch when the thread last took the slow path.
    pub epoch: u32,
    pub output: Output,
    pub stack: Stack,
    owner: Owner,
    /// Its address and index.
    ring: (*mut c_void, usize),
    /// Its recording is over, and nobody reads its ring. A hook may still be writing to it.
    is_retired: AtomicBool,
    /// Threads form a circle, and retired ones a list.
    next: *mut Thread,
}

#[derive(Clone, Copy)]
struct Owner {
    /// 0 if unknown, because a `vfork` child made the thread's first call.
    tid: u32,
    /// glibc gives this to a new thread only when the old one is gone.
    handle: libc::pthread_t,
}

struct Threads {
    /// Where the search for an ended thread goes on.
    cursor: *mut Thread,
    count: usize,
    retired: *mut Thread,
}

// SAFETY: zeros are no threads, and its users below do not call each other.
static THREADS: Guarded<Threads> = unsafe { Guarded::zeroed() };

/// How many threads a new one looks at. About one in as many then stays unused.
const SEARCH: usize = 16;

impl Threads {
    fn claim(&mut self, section: CriticalSection, session: &Session) -> Option<*mut Thread> {
        let tid = if sys::owns_memory() { sys::tid() } else { 0 };
        // SAFETY: the call has no preconditions.
        let owner = Owner { tid, handle: unsafe { libc::pthread_self() } };
        let thread = self.find_ended(owner).or_else(|| self.add(section, session, owner))?;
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
            // SAFETY: these fields change only inside the critical section.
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
        section: CriticalSection,
        session: &Session,
        owner: Owner,
    ) -> Option<*mut Thread> {
        let length = size_of::<Thread>() + Stack::bytes(session.max_depth);
        let thread = sys::map(length)?.cast::<Thread>();
        // SAFETY: the mapping is new and long enough, and the circle is ours.
        unsafe {
            let Some(ring) = connection::add_ring(section) else {
                _ = rustix::mm::munmap(thread.cast(), length);
                return None;
            };
            let words = layout::ring_at(ring.0.cast(), ring.1);
            thread.write(Thread {
                mark: layout::own_mark(thread as u64),
                epoch: STALE_EPOCH,
                output: Output::new(words, ring.1, session.clock, &(*thread).is_retired),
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
            sys::next_epoch();
        }
        Some(thread)
    }

    /// Empties the circle. Each thread's `next` is read before the thread is yielded.
    fn take_all(&mut self) -> impl Iterator<Item = *mut Thread> + use<> {
        let mut next = std::mem::replace(&mut self.cursor, null_mut());
        // SAFETY: the circle is ours inside the critical section.
        (0..std::mem::take(&mut self.count)).map(move |_| unsafe {
            let following = (*next).next;
            std::mem::replace(&mut next, following)
        })
    }

    /// Swaps the ring of a thread that has left the circle for private memory, and lists it as retired.
    fn retire(&mut self, thread: *mut Thread) {
        // SAFETY: a hook that is at work changes none of these fields, and may write to zeros.
        unsafe {
            (*thread).next = std::mem::replace(&mut self.retired, thread);
            (*thread).is_retired.store(true, Relaxed);
            sys::blank((*thread).ring.0, layout::ring_length((*thread).ring.1));
        }
    }

    /// `is_unused` must hold only for those that no hook will touch again.
    fn unmap_retired(&mut self, is_unused: impl Fn(*mut Thread, Owner) -> bool) {
        let mut link = &raw mut self.retired;
        // SAFETY: the list is ours inside the critical section.
        unsafe {
            while !(*link).is_null() {
                let thread = *link;
                if is_unused(thread, (*thread).owner) {
                    *link = (*thread).next;
                    unmap(thread);
                } else {
                    link = &raw mut (*thread).next;
                }
            }
        }
    }
}

/// # Safety
/// Nothing refers to the thread or its ring any more.
unsafe fn unmap(thread: *mut Thread) {
    // SAFETY: the caller's promise.
    unsafe {
        _ = rustix::mm::munmap((*thread).ring.0, layout::ring_length((*thread).ring.1));
        _ = rustix::mm::munmap(thread.cast(), (*thread).length);
    }
}

/// The calling thread's, or null.
#[inline(always)]
pub fn current() -> *mut Thread {
    local().thread.get().cast()
}

fn take_current() -> *mut Thread {
    local().thread.replace(null_mut()).cast()
}

/// Takes all rings out of use. Each thread unmaps its own when it next records.
pub(super) fn retire_all(section: CriticalSection) {
    let pid = sys::pid();
    THREADS.with(section, |threads| {
        threads.unmap_retired(|_, owner| owner.tid != 0 && sys::thread_is_gone(pid, owner.tid));
        threads.take_all().for_each(|thread| threads.retire(thread));
    });
    sys::next_epoch();
}

/// In a forked child, unmaps the parent's threads. If a signal handler forked in the middle of a
/// hook, that hook goes on: it is left memory to write to, and must not wait for room there.
pub(super) fn drop_inherited(section: CriticalSection, in_hook: bool) {
    let in_use = Some(take_current()).filter(|_| in_hook);
    THREADS.with(section, |threads| {
        threads.unmap_retired(|thread, _| Some(thread) != in_use);
        for thread in threads.take_all() {
            // SAFETY: the other threads do not exist in this process.
            if Some(thread) == in_use { threads.retire(thread) } else { unsafe { unmap(thread) } }
        }
        threads.retired = null_mut();
    });
}

/// Gives the calling thread a ring if it has none, and brings it and the collector up to date.
pub(super) fn refresh(section: CriticalSection, session: &Session) -> Option<&'static mut Thread> {
    let thread = THREADS.with(section, |threads| {
        // SAFETY: it stays mapped until this thread gives it up.
        if unsafe { current().as_ref() }.is_some_and(|it| it.output.is_retired()) {
            let own = take_current();
            threads.unmap_retired(|thread, _| thread == own);
        }
        if current().is_null() {
            local().thread.set(threads.claim(section, session)?.cast());
            note_signal_stack_after_attach();
        }
        // SAFETY: it is this thread's, and the hook that called is its only one at work.
        let thread = unsafe { &mut *current() };
        thread.output.alone = threads.count == 1;
        Some(thread)
    });
    let Some(thread) = thread else {
        // Trying again at every event would cost several system calls each.
        heartbeat::stall();
        return None;
    };
    let epoch = sys::epoch();
    thread.stack.forget();
    let head = Head { kind: Kind::Thread, address: 0, value: thread.owner.tid.into(), detail: 0 };
    let told = thread.output.long(head, byte_payload(&sys::thread_name()))
        && modules::announce(section, &mut thread.output);
    thread.epoch = if told { epoch } else { STALE_EPOCH };
    told.then_some(thread)
}

/// The kernel may have the only pointer to a signal stack, and shows it to nobody but the thread
/// itself. So a copy is kept among the thread's variables, where a heap graph finds it.
pub fn note_signal_stack(stack: libc::stack_t) {
    let is_installed = stack.ss_flags & libc::SS_DISABLE == 0;
    local().signal_stack.set(if is_installed { stack.ss_sp as usize } else { 0 });
}

/// Notes the stack that the calling thread may have installed before the hooks were in place.
pub fn note_signal_stack_after_attach() {
    if !next::is_preloaded() {
        note_signal_stack(sys::signal_stack());
    }
}
