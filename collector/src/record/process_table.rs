//! Who is being traced: the images that run, those that are expected, and how each one ends.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::handle::RecorderHandle;
use super::image::Image;
use super::listener::{Arrival, Listener};
use super::options::Options;
use super::pending_execs::PendingExecs;
use super::shared_memory::SharedMemory;
use super::state::RecordingState;
use crate::process::watch::Watch;
use crate::trace::{Ending, Notice, Time};

const UNNAMED: &str = "some programs that could not be traced are not named, as they started faster than the collector could follow";

// Keys of `epoll`. Any other is a pid.
const CONNECTION: u64 = u64::MAX;
const WAKE: u64 = u64::MAX - 1;

/// The process that recording begins with.
pub struct Root {
    pub pid: u32,
    pub program: String,
    /// Why it can't be traced, if that is known beforehand.
    pub obstacle: Option<Obstacle>,
}

pub struct ProcessTable {
    pub listener: Listener,
    handle: Arc<RecorderHandle>,
    /// Readable when a process connects or ends, or another thread wakes the recorder.
    pub epoll: Epoll,
    root: Watch,
    pub root_ending: Option<Ending>,
    pub images: Vec<Image>,
    /// The memory of images that have ended, while a child that has yet to connect still maps it.
    /// Each says whether its pids mean the same to us.
    lingering: Vec<(SharedMemory, bool)>,
    pub execs: PendingExecs,
}

impl ProcessTable {
    pub fn new(
        listener: Listener,
        handle: Arc<RecorderHandle>,
        root: Root,
        options: &Options,
    ) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let on_edge = |key| EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, key);
        listener.sockets.iter().try_for_each(|socket| epoll.add(socket, on_edge(CONNECTION)))?;
        epoll.add(&handle.waker, on_edge(WAKE))?;
        let mut execs = PendingExecs::default();
        let message =
            ExecMessage { stamp: 0, pid: root.pid, failed: false, obstacle: root.obstacle };
        if !options.attached {
            execs.announce(message, root.program, true, Time(0));
        }
        let processes = Self {
            listener,
            handle,
            epoll,
            root: Watch::new(root.pid),
            root_ending: None,
            images: Vec::new(),
            lingering: Vec::new(),
            execs,
        };
        processes.watch(&processes.root);
        Ok(processes)
    }

    /// All processes have ended, and no other is on its way.
    pub fn is_over(&self, now: Time) -> bool {
        self.root_ending.is_some()
            && self.images.is_empty()
            && self.lingering.is_empty()
            && self.execs.is_settled(now)
            && !self.listener.expects_more()
    }

    /// The executable and pid of each process that runs.
    pub fn alive(&self) -> Vec<(&str, u32)> {
        let alive = self.images.iter().filter(|it| it.end.is_none() && !it.watch.has_ended());
        alive.map(|it| (it.process.executable.as_str(), it.watch.pid)).collect()
    }

    /// Takes out the images at these indexes, which have ended in the trace.
    pub fn remove(&mut self, mut ended: Vec<usize>) {
        ended.sort_unstable();
        for index in ended.into_iter().rev() {
            let image = self.images.remove(index);
            self.lingering.push((image.memory, image.hello.pid == image.watch.pid));
        }
    }

    fn watch(&self, watch: &Watch) {
        if let Some(pidfd) = &watch.pidfd {
            let once = EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT;
            _ = self.epoll.add(pidfd, EpollEvent::new(once, watch.pid.into()));
        }
    }

    /// Takes in the images that have begun, and marks those that have ended. True if there were any.
    pub fn update(&mut self, state: &mut RecordingState) -> bool {
        let known = self.images.len();
        let changed = self.take_changes(state);
        // A new one may have ended already, and must not count beside those that came after it.
        if self.images.len() > known {
            self.take_changes(state);
        }
        changed
    }

    /// Ends are polled before arrivals, so an image's successor is never still to come.
    fn take_changes(&mut self, state: &mut RecordingState) -> bool {
        let (mut keys, mut events) = (Vec::new(), [EpollEvent::empty(); 64]);
        loop {
            let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
            keys.extend(events[..count].iter().map(EpollEvent::data));
            if count < events.len() {
                break;
            }
        }
        let is_signalled = |watch: &Watch| {
            (watch.pidfd.is_none() || keys.contains(&watch.pid.into())) && watch.has_ended()
        };
        let arrivals = self.listener.arrivals(keys.contains(&CONNECTION), self.images.is_empty());
        arrivals.into_iter().for_each(|arrival| self.admit(arrival, state));
        for image in self.images.iter_mut().filter(|image| image.end.is_none()) {
            if is_signalled(&image.watch) {
                image.mark_ended(state);
            }
        }
        if self.root_ending.is_none() && is_signalled(&self.root) {
            self.root_ending = Some(self.root.ending());
        }
        // Our own process 1 waits at its exit, which will kill us and all others.
        let is_init = |image: &&mut Image| image.watch.pid == 1 && self.root.pid == 1;
        if let Some(init) = self.images.iter_mut().rfind(is_init)
            && init.memory.header().exit_stamp.load(Relaxed) != 0
        {
            init.mark_ended(state);
            self.root_ending = Some(Ending::Unknown);
            self.handle.end();
        }
        keys.iter().any(|&key| key != WAKE)
    }

    fn admit(&mut self, arrival: Arrival, state: &mut RecordingState) {
        let (pid, hello, program) = (arrival.watch.pid, arrival.hello, arrival.executable.clone());
        self.handle.note_attempt(pid, None);
        // A process that was paused is known already, and comes with new memory when it resumes.
        let was_paused = |image: &&mut Image| {
            hello.attached
                && image.watch.pid == pid
                && image.end.is_none()
                && image.rings.is_empty()
        };
        if let Some(image) = self.images.iter_mut().find(was_paused) {
            return SharedMemory::open(arrival.memory).into_iter().for_each(|it| image.memory = it);
        }
        if !hello.forked {
            self.execs.connected(hello.pid, hello.stamp, state.timebase.cutoff.time);
            let earlier = self.images.iter_mut().rev().find(|image| image.watch.pid == pid);
            earlier.into_iter().for_each(|image| {
                image.end = Some((hello.stamp.min(state.timebase.clock.now()), Ending::Exec))
            });
        }
        if !self.listener.session.children && pid != self.root.pid {
            return SharedMemory::open(arrival.memory)
                .iter()
                .for_each(SharedMemory::stop_recording);
        }
        match Image::new(arrival, state) {
            Ok(image) => {
                self.watch(&image.watch);
                self.images.push(image);
            }
            Err(error) => {
                let text = format!(
                    "the collector could not read the events of {program} (pid {pid}): {error}"
                );
                state.notify(Notice::Incomplete(text));
            }
        }
    }

    /// Reads which programs are being started, and closes shared memory that nobody maps.
    pub fn read_mailboxes(&mut self, state: &RecordingState) {
        let now = state.timebase.cutoff.time;
        // Asked first: after the last mapping is gone, no more messages can come.
        let unmapped: Vec<_> =
            self.lingering.extract_if(.., |(memory, _)| memory.is_unmapped()).collect();
        for image in self.images.iter_mut().filter(|image| image.end.is_none()) {
            let stamp = self.execs.exec_stamp(image.hello.pid, image.hello.stamp);
            let stamp = stamp.filter(|_| image.memory.is_unmapped());
            image.end = stamp.map(|it| (it.min(state.timebase.cutoff.stamp), Ending::Exec));
        }

        let running =
            self.images.iter().map(|image| (&image.memory, image.hello.pid == image.watch.pid));
        let mut messages = Vec::new();
        for (memory, watchable) in
            running.chain(self.lingering.iter().chain(&unmapped).map(|(memory, it)| (memory, *it)))
        {
            memory.header().mailbox.take_messages(|message, path| {
                messages.push((message, path.collect::<Vec<u8>>(), watchable))
            });
            if memory.header().mailbox.take_overflow() {
                state.notify(Notice::UntracedChildren(UNNAMED.to_owned()));
            }
        }
        messages.sort_by_key(|(message, ..)| message.failed);
        for (message, path, watchable) in messages {
            let program = String::from_utf8_lossy(&path).into_owned();
            self.execs.announce(message, program, watchable, now);
        }
    }
}
