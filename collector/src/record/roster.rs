//! Who is being traced: the images that run, those that are expected, and how each one ends.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Books;
use super::expected::Expected;
use super::image::Image;
use super::listener::Arrival;
use super::memory::Memory;
use super::{Listener, Options, Remote};
use crate::process::watch::Watch;
use crate::trace::{Ending, Notice, Record, Time};

const UNNAMED: &str = "some programs that could not be traced are not named, as they started faster than the collector could follow";

// What woke the loop. Any other key is a pid.
const KNOCK: u64 = u64::MAX;
const WAKE: u64 = u64::MAX - 1;
const CALL: u64 = u64::MAX - 2;

/// The process that recording begins with.
pub struct Root {
    pub pid: u32,
    pub program: String,
    /// Why it can't be traced, if that is known beforehand.
    pub obstacle: Option<Obstacle>,
}

pub struct Roster {
    pub listener: Listener,
    remote: Arc<Remote>,
    epoll: OwnedFd,
    root: Watch,
    pub root_ending: Option<Ending>,
    pub images: Vec<Image>,
    /// The memory of images that have ended, while a child that has yet to connect still maps it.
    /// Each says whether its pids mean the same to us.
    lingering: Vec<(Memory, bool)>,
    pub expected: Expected,
}

impl Roster {
    pub fn new(
        listener: Listener,
        remote: Arc<Remote>,
        root: Root,
        options: &Options,
    ) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        for socket in &listener.sockets {
            epoll::add(&epoll, socket, EventData::new_u64(KNOCK), EventFlags::IN | EventFlags::ET)?;
        }
        epoll::add(&epoll, &listener.control.socket, EventData::new_u64(CALL), EventFlags::IN)?;
        epoll::add(
            &epoll,
            &remote.waker,
            EventData::new_u64(WAKE),
            EventFlags::IN | EventFlags::ET,
        )?;
        let mut expected = Expected::default();
        let news = ExecMessage { stamp: 0, pid: root.pid, failed: false, obstacle: root.obstacle };
        if !options.attached {
            expected.announce(news, root.program, true, Time(0));
        }
        let roster = Self {
            listener,
            remote,
            epoll,
            root: Watch::new(root.pid),
            root_ending: None,
            images: Vec::new(),
            lingering: Vec::new(),
            expected,
        };
        roster.watch(&roster.root);
        Ok(roster)
    }

    /// All processes have ended, and no other is on its way.
    pub fn is_over(&self, now: Time) -> bool {
        self.root_ending.is_some()
            && self.images.is_empty()
            && self.lingering.is_empty()
            && self.expected.is_settled(now)
            && !self.listener.expects_more()
    }

    /// The executable and pid of each process that runs.
    pub fn alive(&self) -> Vec<(&str, u32)> {
        let alive = self.images.iter().filter(|it| it.end.is_none() && !it.watch.has_ended());
        alive.map(|it| (it.process.executable.as_str(), it.watch.pid)).collect()
    }

    /// Returns early when a process connects or ends, or another thread calls.
    pub fn sleep(&self, nap: Duration) {
        _ = poll(
            &mut [PollFd::new(&self.epoll, PollFlags::IN)],
            Timespec::try_from(nap).ok().as_ref(),
        );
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
            let key = EventData::new_u64(watch.pid.into());
            _ = epoll::add(&self.epoll, pidfd.as_fd(), key, EventFlags::IN | EventFlags::ONESHOT);
        }
    }

    /// Takes in the images that have begun, and marks those that have ended. True if there were any.
    pub fn follow(&mut self, books: &mut Books) -> bool {
        let known = self.images.len();
        let changed = self.take_changes(books);
        // A new one may have ended already, and must not count beside those that came after it.
        if self.images.len() > known {
            self.take_changes(books);
        }
        changed
    }

    /// Ends are polled before arrivals, so an image's successor is never still to come.
    fn take_changes(&mut self, books: &mut Books) -> bool {
        let mut keys = Vec::new();
        loop {
            let mut events = Vec::with_capacity(64);
            _ = epoll::wait(
                &self.epoll,
                rustix::buffer::spare_capacity(&mut events),
                Some(&Timespec::default()),
            );
            keys.extend(events.iter().map(|event| event.data.u64()));
            if events.len() < events.capacity() {
                break;
            }
        }
        if keys.contains(&CALL) {
            let remote = self.remote.clone();
            self.listener.control.accept(move || remote.wake());
        }
        let is_signalled = |watch: &Watch| {
            (watch.pidfd.is_none() || keys.contains(&watch.pid.into())) && watch.has_ended()
        };
        let arrivals = self.listener.arrivals(keys.contains(&KNOCK), self.images.is_empty());
        arrivals.into_iter().for_each(|arrival| self.admit(arrival, books));
        for image in self.images.iter_mut().filter(|image| image.end.is_none()) {
            if is_signalled(&image.watch) {
                image.mark_ended(books);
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
            init.mark_ended(books);
            self.root_ending = Some(Ending::Unknown);
            self.remote.end();
        }
        keys.iter().any(|&key| key != WAKE)
    }

    fn admit(&mut self, arrival: Arrival, books: &mut Books) {
        let (pid, hello, program) = (arrival.watch.pid, arrival.hello, arrival.executable.clone());
        self.remote.note_attempt(pid, None);
        // A process that was paused is known already, and comes with new memory when it wakes.
        let is_asleep = |image: &&mut Image| {
            hello.attached
                && image.watch.pid == pid
                && image.end.is_none()
                && image.lanes.is_empty()
        };
        if let Some(image) = self.images.iter_mut().find(is_asleep) {
            return Memory::open(arrival.memory).into_iter().for_each(|it| image.memory = it);
        }
        if !hello.forked {
            self.expected.connected(hello.pid, hello.stamp, books.timebase.cut.time);
            let earlier = self.images.iter_mut().rev().find(|image| image.watch.pid == pid);
            earlier.into_iter().for_each(|image| {
                image.end = Some((hello.stamp.min(books.timebase.clock.now()), Ending::Exec))
            });
        }
        if !self.listener.session.children && pid != self.root.pid {
            return Memory::open(arrival.memory).iter().for_each(Memory::shut);
        }
        match Image::new(arrival, books) {
            Ok(image) => {
                self.watch(&image.watch);
                self.images.push(image);
            }
            Err(error) => {
                let text = format!(
                    "the collector could not read the events of {program} (pid {pid}): {error}"
                );
                books.catalog.sink.write(Record::Notice(Notice::Incomplete(text)));
            }
        }
    }

    /// Hears of the programs that are being started, and lets go of memory that nobody maps.
    pub fn read_news(&mut self, books: &Books) {
        let now = books.timebase.cut.time;
        // Asked first: after the last mapping is gone, no more news can come.
        let unmapped: Vec<_> =
            self.lingering.extract_if(.., |(memory, _)| memory.is_unmapped()).collect();
        let replaced = |image: &Image| {
            self.expected
                .exec_stamp(image.hello.pid, image.hello.stamp)
                .filter(|_| image.end.is_none() && image.memory.is_unmapped())
        };
        let ends: Vec<_> = self.images.iter().map(replaced).collect();
        for (image, stamp) in
            self.images.iter_mut().zip(ends).filter_map(|(image, end)| Some((image, end?)))
        {
            image.end = Some((stamp.min(books.timebase.cut.stamp), Ending::Exec));
        }

        let running =
            self.images.iter().map(|image| (&image.memory, image.hello.pid == image.watch.pid));
        let mut letters = Vec::new();
        for (memory, watchable) in
            running.chain(self.lingering.iter().chain(&unmapped).map(|(memory, it)| (memory, *it)))
        {
            memory.header().mailbox.take_messages(|news, path| {
                letters.push((news, path.collect::<Vec<u8>>(), watchable))
            });
            if memory.header().mailbox.take_overflow() {
                self.remote.note(Notice::UntracedChildren(UNNAMED.to_owned()));
            }
        }
        letters.sort_by_key(|(news, ..)| news.failed);
        for (news, path, watchable) in letters {
            self.expected.announce(
                news,
                String::from_utf8_lossy(&path).into_owned(),
                watchable,
                now,
            );
        }
    }
}
