//! The collector of a program that was started paused. It records nothing itself. It keeps hold of
//! each process's shared memory, and lends that to `heaptrace attach`, which so needs no ptrace.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, SocketFlags};

use super::listener::{Arrival, listen};
use super::loan::{self, Line, Output};
use super::memory::Memory;
use super::{Listener, Remote};
use crate::process::watch::Watch;
use crate::session::control::{Reply, refusal};
use crate::system::files::raise_descriptor_limit;

/// Bounds the wait for what no descriptor announces: a slow greeting, or an end without a pidfd.
const NAP: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// After the last process has ended, a child of it may still be on its way.
const LAST_NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Standby {
    listener: Listener,
    remote: Arc<Remote>,
    /// Where borrowers connect.
    door: OwnedFd,
    borrower: Option<Line>,
    root: Watch,
    output: Output,
    parked: Vec<(Arrival, Memory)>,
}

impl Standby {
    pub fn new(
        listener: Listener,
        remote: Arc<Remote>,
        root: u32,
        output: Output,
    ) -> io::Result<Self> {
        let door = listen(&loan::address(&listener.session.name())?)?;
        let root = Watch::new(root);
        Ok(Self { listener, remote, door, borrower: None, root, output, parked: Vec::new() })
    }

    /// Returns when the last process has ended, or when told to stop.
    pub fn run(mut self) {
        // Each process takes three descriptors.
        raise_descriptor_limit();
        let mut was_over = false;
        while !self.remote.is_stopping() && !self.holds_up_init() {
            self.hear_borrower();
            if self.borrower.is_none() {
                let arrivals = self.listener.arrivals(true, self.parked.is_empty());
                arrivals.into_iter().for_each(|arrival| self.park(arrival, true));
                self.refuse_commands();
            }
            self.parked.retain(|(arrival, _)| !arrival.watch.has_ended());
            self.answer_door();
            let root_has_ended = self.root.has_ended();
            let is_over = root_has_ended && self.parked.is_empty();
            if is_over && std::mem::replace(&mut was_over, true) {
                return;
            }
            was_over &= is_over;
            self.sleep(root_has_ended, if is_over { LAST_NAP } else { NAP });
        }
    }

    /// Process 1 waits at its exit for a collector in its namespace.
    fn holds_up_init(&self) -> bool {
        self.parked.iter().any(|(arrival, memory)| {
            arrival.watch.pid == 1 && memory.header().exit_stamp.load(Relaxed) != 0
        })
    }

    fn sleep(&self, root_has_ended: bool, nap: Timespec) {
        let mut sources = vec![self.door.as_fd(), self.remote.waker.as_fd()];
        match &self.borrower {
            Some(line) => sources.push(line.as_fd()),
            // While descriptors are short, the socket stays readable.
            None if self.listener.expects_more() => {}
            None => sources.extend(self.listener.lendable()),
        }
        let watches = self.parked.iter().map(|(arrival, _)| &arrival.watch);
        let watches = watches.chain((!root_has_ended).then_some(&self.root));
        sources.extend(watches.filter_map(|watch| watch.pidfd.as_ref().map(AsFd::as_fd)));
        let mut sources: Vec<_> = sources.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
        let nap = if self.listener.expects_more() { LAST_NAP } else { nap };
        _ = poll(&mut sources, Some(&nap));
        _ = rustix::io::read(&self.remote.waker, &mut [0; 8]);
    }

    fn park(&mut self, mut arrival: Arrival, pauses: bool) {
        let Ok(mut memory) = Memory::open(arrival.memory) else { return };
        arrival.memory = memory.descriptor().ok();
        if arrival.watch.pid == 1 {
            memory.answer_bell(&self.remote);
        }
        if pauses {
            memory.pause();
        }
        self.parked.retain(|(earlier, _)| earlier.watch.pid != arrival.watch.pid);
        self.parked.push((arrival, memory));
    }

    fn hear_borrower(&mut self) {
        let is_ready = |line: &&Line| {
            poll(&mut [PollFd::new(line, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        };
        while let Some(line) = self.borrower.as_ref().filter(is_ready) {
            match line.receive_process() {
                Ok(arrival) => arrival.into_iter().for_each(|arrival| self.park(arrival, false)),
                Err(_) => {
                    self.parked.iter().for_each(|(_, memory)| memory.pause());
                    self.borrower = None;
                }
            }
        }
    }

    fn refuse_commands(&self) {
        let remote = self.remote.clone();
        self.listener.control.accept(move || remote.wake());
        for call in self.listener.control.take_calls() {
            call.reply(&Reply::Failed("it is paused; `heaptrace attach` starts recording".into()));
        }
    }

    fn answer_door(&mut self) {
        let Ok(line) = net::accept_with(&self.door, SocketFlags::CLOEXEC).map(Line::new) else {
            return;
        };
        // The last borrower may have left only just now.
        self.hear_borrower();
        if let Some(cause) = refusal(&line) {
            return line.refuse(cause);
        }
        if self.borrower.is_some() {
            return line.refuse(
                "heaptrace is already attached to it; `heaptrace detach` ends that recording",
            );
        }
        let (session, parked) = (&self.listener.session, self.parked.iter().map(|it| &it.0));
        if line.lend(session, &self.output, self.listener.lendable(), parked).is_ok() {
            self.borrower = Some(line);
        }
    }
}
