//! The collector of a program that was started paused. It records nothing itself. It keeps each
//! process's shared memory open, and hands that to `heaptrace attach`, which so needs no ptrace.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::socket::{SockFlag, accept4};

use super::control::{Server, refusal};
use super::handoff::{HandoffChannel, Output, socket_name};
use super::sockets::Sockets;
use crate::process::watch::Watch;
use crate::record::socket::listen;
use crate::record::{Arrival, Listener, RecorderHandle, Requester, SharedMemory};
use crate::system::descriptors::{is_readable, wait_readable};
use crate::system::files::raise_descriptor_limit;

/// Bounds the wait for what no descriptor announces: a slow hello, or an end without a pidfd.
const SLEEP: Duration = Duration::from_secs(1);
/// After the last process has ended, a child of it may still be on its way.
const SHORT_SLEEP: Duration = Duration::from_millis(50);

pub struct PausedSession {
    listener: Listener,
    control: Server,
    handle: Arc<RecorderHandle>,
    /// Where `heaptrace attach` connects.
    socket: OwnedFd,
    attached: Option<HandoffChannel>,
    root: Watch,
    output: Output,
    processes: Vec<(Arrival, SharedMemory)>,
}

impl PausedSession {
    pub fn new(
        Sockets { listener, control }: Sockets,
        handle: Arc<RecorderHandle>,
        root: u32,
        output: Output,
    ) -> io::Result<Self> {
        let socket = listen(&socket_name(&listener.session.name()))?;
        let root = Watch::new(root);
        Ok(Self {
            listener,
            control,
            handle,
            socket,
            attached: None,
            root,
            output,
            processes: Vec::new(),
        })
    }

    /// Returns when the last process has ended, or when told to stop.
    pub fn run(mut self) {
        // Each process takes three descriptors.
        raise_descriptor_limit();
        let mut was_over = false;
        while !self.handle.is_stopping() && !self.init_is_waiting() {
            self.read_attached();
            if self.attached.is_none() {
                let arrivals = self.listener.arrivals(true, self.processes.is_empty());
                arrivals.into_iter().for_each(|arrival| self.keep(arrival, true));
                self.refuse_commands();
            }
            self.processes.retain(|(arrival, _)| !arrival.watch.has_ended());
            self.accept_attach();
            let root_has_ended = self.root.has_ended();
            let is_over = root_has_ended && self.processes.is_empty();
            if is_over && std::mem::replace(&mut was_over, true) {
                return;
            }
            was_over &= is_over;
            self.sleep(root_has_ended, if is_over { SHORT_SLEEP } else { SLEEP });
        }
    }

    /// Process 1 waits at its exit for a collector in its namespace.
    fn init_is_waiting(&self) -> bool {
        self.processes.iter().any(|(arrival, memory)| {
            arrival.watch.pid == 1 && memory.header().exit_stamp.load(Relaxed) != 0
        })
    }

    fn sleep(&self, root_has_ended: bool, timeout: Duration) {
        let mut sources = vec![self.socket.as_fd(), self.handle.waker.as_fd()];
        match &self.attached {
            Some(channel) => sources.push(channel.0.as_fd()),
            // While descriptors are short, the socket stays readable.
            None if self.listener.expects_more() => {}
            None => sources.extend(self.sockets()),
        }
        let watches = self.processes.iter().map(|(arrival, _)| &arrival.watch);
        let watches = watches.chain((!root_has_ended).then_some(&self.root));
        sources.extend(watches.filter_map(|watch| watch.pidfd.as_ref().map(AsFd::as_fd)));
        wait_readable(&sources, if self.listener.expects_more() { SHORT_SLEEP } else { timeout });
        _ = self.handle.waker.read();
    }

    fn sockets(&self) -> [BorrowedFd<'_>; 2] {
        [self.listener.sockets[0].as_fd(), self.control.socket.as_fd()]
    }

    fn keep(&mut self, mut arrival: Arrival, pauses: bool) {
        let Ok(mut memory) = SharedMemory::open(arrival.memory) else { return };
        arrival.memory = memory.descriptor().ok();
        if arrival.watch.pid == 1 {
            memory.forward_wakeups(&self.handle);
        }
        if pauses {
            memory.pause();
        }
        self.processes.retain(|(earlier, _)| earlier.watch.pid != arrival.watch.pid);
        self.processes.push((arrival, memory));
    }

    fn read_attached(&mut self) {
        while let Some(channel) = self.attached.as_ref().filter(|it| is_readable(&it.0)) {
            match channel.receive_process() {
                Ok(arrival) => arrival.into_iter().for_each(|arrival| self.keep(arrival, false)),
                Err(_) => {
                    self.processes.iter().for_each(|(_, memory)| memory.pause());
                    self.attached = None;
                }
            }
        }
    }

    fn refuse_commands(&self) {
        self.control.accept(&self.handle);
        for call in self.control.take_calls() {
            call.fail("it is paused; `heaptrace attach` starts recording".into());
        }
    }

    fn accept_attach(&mut self) {
        let Ok(channel) = accept4(&self.socket, SockFlag::SOCK_CLOEXEC).map(HandoffChannel::new)
        else {
            return;
        };
        // The last `attach` may have left only just now.
        self.read_attached();
        if let Some(cause) = refusal(&channel.0) {
            return channel.refuse(cause);
        }
        if self.attached.is_some() {
            return channel.refuse(
                "heaptrace is already attached to it; `heaptrace detach` ends that recording",
            );
        }
        let (session, processes) = (&self.listener.session, self.processes.iter().map(|it| &it.0));
        if channel.hand_over(session, &self.output, self.sockets(), processes).is_ok() {
            self.attached = Some(channel);
        }
    }
}
