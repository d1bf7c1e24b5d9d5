//! The socket that process images connect to. Anybody can connect, but a message without the
//! session's token is dropped.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use heaptrace_shared::layout::Header;
use heaptrace_shared::patch::Request;
use heaptrace_shared::session::{Hello, Session};
use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{SockFlag, accept4};
use nix::sys::uio::pwrite;

use super::socket::{self, peer_user};
use super::timebase::Timebase;
use crate::allocators::patching;
use crate::process::modules::keep_received;
use crate::process::watch::Watch;
use crate::system::descriptors;
use crate::trace::secrets::mask_command;

/// How long, and how many, connections may stay silent. The library sends its hello at once, unless
/// it is stopped.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_SILENT: usize = 256;
/// The descriptors that a process takes as it arrives: its socket, its memory and a pidfd.
const PER_ARRIVAL: i32 = 3;
/// Bounds the time that a flood of connections can take from one pass.
const ACCEPTS_PER_PASS: usize = 2048;
/// Descriptors kept for the memory that comes with a connection, and for reading modules.
const SPARE_DESCRIPTORS: i32 = 32;

/// Gets each list of arrivals, even an empty one, and may change it.
type Intercept = Box<dyn FnMut(&mut Vec<Arrival>)>;

pub struct Listener {
    pub session: Session,
    /// One for each network namespace, ours first.
    pub sockets: Vec<OwnedFd>,
    /// Started before any process can connect.
    pub(super) timebase: Timebase,
    /// Connections that have sent nothing yet.
    silent: Vec<(OwnedFd, Instant)>,
    /// Those that are yet to be listed. They wait here if they came during a long pass.
    arrived: Vec<Arrival>,
    pub intercept: Intercept,
    /// Connections may be queued on the socket.
    queued: bool,
}

/// A process image that has introduced itself.
pub struct Arrival {
    pub hello: Hello,
    pub watch: Watch,
    pub executable: String,
    /// With its secrets masked.
    pub command: Vec<String>,
    /// `None` if we had no descriptor left for it.
    pub memory: Option<OwnedFd>,
}

impl Listener {
    /// `socket` listens under the session's name.
    pub fn new(session: Session, socket: OwnedFd) -> Self {
        let (timebase, intercept) = (Timebase::start(session.clock), Box::new(|_: &mut _| {}));
        Self {
            session,
            sockets: vec![socket],
            timebase,
            silent: Vec::new(),
            arrived: Vec::new(),
            intercept,
            queued: false,
        }
    }

    /// Also listens in this network namespace, as abstract names belong to one.
    pub fn listen_in(&mut self, namespace: File) -> io::Result<()> {
        let inside = || {
            setns(namespace, CloneFlags::CLONE_NEWNET)?;
            io::Result::Ok(socket::listen(&self.session.name())?)
        };
        let socket = std::thread::scope(|scope| scope.spawn(inside).join());
        self.sockets.push(socket.map_err(|_| io::ErrorKind::Other)??);
        Ok(())
    }

    /// Whether [`Self::heartbeat`] has taken in a process that is yet to be listed.
    pub fn has_arrivals(&self) -> bool {
        !self.arrived.is_empty()
    }

    /// Whether a process of ours has connected and is yet to be listed by [`Self::arrivals`].
    pub fn expects_more(&self) -> bool {
        let is_ours = |socket| peer_user(socket) == Some(self.session.collector_uid);
        self.queued
            || self.has_arrivals()
            || self
                .silent
                .iter()
                .any(|(socket, since)| since.elapsed() < Duration::from_secs(2) && is_ours(socket))
    }

    /// The images that have sent their hello since the last call, in order.
    ///
    /// New connections are accepted if one `has_connected`. While descriptors are short they stay
    /// queued, with their events in their rings, until other processes end. `idle` says that no
    /// process is left to end, so that one must be let in.
    pub fn arrivals(&mut self, has_connected: bool, idle: bool) -> Vec<Arrival> {
        self.receive_all(has_connected, idle);
        let mut arrivals = std::mem::take(&mut self.arrived);
        arrivals.sort_by_key(|arrival| arrival.hello.stamp);
        (self.intercept)(&mut arrivals);
        arrivals
    }

    /// For a long pass: gives a heartbeat to the processes that have connected since it began. They
    /// may have filled a ring already, and would else take the collector for stalled.
    pub fn heartbeat(&mut self) {
        self.receive_all(true, false);
        let beat = (self.timebase.now().0 >> 20) as u32;
        for memory in self.arrived.iter().flat_map(|arrival| &arrival.memory) {
            _ = pwrite(memory, &beat.to_ne_bytes(), offset_of!(Header, heartbeat) as i64);
        }
    }

    fn receive_all(&mut self, has_connected: bool, idle: bool) {
        let earlier = std::mem::take(&mut self.silent);
        self.queued |= has_connected;
        let attempts = if self.queued { ACCEPTS_PER_PASS } else { 0 };
        let (silent, has_room) = (Cell::new(0), Cell::new(true));
        let accept = |attempt: usize| {
            has_room.set(has_spare_descriptors(silent.get()));
            (has_room.get() || (idle && attempt == 0)).then_some(())?;
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let mut answers = self.sockets.iter().map(|socket| accept4(socket, flags));
            let socket =
                answers.find(|it| !matches!(it, Err(Errno::EAGAIN))).unwrap_or(Err(Errno::EAGAIN));
            self.queued = socket.is_ok() || !(idle || matches!(socket, Err(Errno::EAGAIN)));
            Some((socket.ok()?, Instant::now()))
        };
        let mut read = |connections: &mut dyn Iterator<Item = (OwnedFd, Instant)>| {
            let mut still_silent = Vec::new();
            for (socket, since) in connections {
                match receive(&socket, self.session.token) {
                    Ok(Message::Hello(arrival)) => self.arrived.push(*arrival),
                    Ok(Message::Patch(request)) => patching::answer_request(socket, request),
                    Ok(Message::Other) => {}
                    Err(Errno::EAGAIN) if since.elapsed() < SILENCE => {
                        if still_silent.len() == MAX_SILENT {
                            still_silent.remove(0);
                        }
                        still_silent.push((socket, since));
                        silent.set(still_silent.len());
                    }
                    Err(_) => {}
                }
            }
            still_silent
        };
        let still_silent = read(&mut earlier.into_iter().chain((0..attempts).map_while(accept)));
        // An image that was silent a moment ago may since have sent its hello and called `exec`. If
        // its successor has just been read, a second look keeps the two in order.
        self.silent = read(&mut still_silent.into_iter());
        let may_be_short = !has_room.get() || descriptors::is_deferring();
        descriptors::set_deferring(
            may_be_short && self.sockets.iter().any(descriptors::is_readable),
        );
    }
}

impl Arrival {
    /// From a [`Hello`] and the texts that follow it.
    pub fn parse(message: &[u8], watch: Watch, memory: Option<OwnedFd>) -> Option<Self> {
        let (hello, texts) = Hello::parse(message)?;
        let texts = texts.strip_suffix(&[0]).unwrap_or(texts);
        let mut texts =
            texts.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
        let executable = texts.next().unwrap_or_default();
        Some(Self {
            hello,
            watch,
            executable,
            command: mask_command(&Vec::from_iter(texts)),
            memory,
        })
    }
}

/// A new descriptor gets the lowest free number, so the highest ones are taken last. Each of the
/// `silent` connections will need some more.
fn has_spare_descriptors(silent: usize) -> bool {
    let limit = i32::try_from(descriptors::limit()).unwrap_or(i32::MAX);
    let first_spare = limit - SPARE_DESCRIPTORS - PER_ARRIVAL * silent as i32;
    // SAFETY: it takes no pointer, and only asks whether the number is in use.
    let is_free = |number: i32| unsafe { libc::fcntl(number, libc::F_GETFD) } == -1;
    // One free number may be a hole that a closed socket has left.
    first_spare > 0 && (first_spare..first_spare + PER_ARRIVAL).all(is_free)
}

enum Message {
    Hello(Box<Arrival>),
    /// It starts with a [`Request`], and wants an answer.
    Patch(Vec<u8>),
    Other,
}

fn receive(socket: &OwnedFd, token: u128) -> nix::Result<Message> {
    let mut message = [0; Hello::MAX_MESSAGE];
    let (length, files) = socket::receive(socket, &mut message)?;
    let memory = files.into_iter().next();
    let message = &message[..length];
    // The token alone comes with the file of a library.
    if message == token.to_le_bytes() {
        memory.into_iter().for_each(keep_received);
        return Ok(Message::Other);
    }
    if message.starts_with(&Request::token(token)) {
        return Ok(Message::Patch(message.to_vec()));
    }
    let is_ours = Hello::parse(message).is_some_and(|(hello, _)| hello.token == token);
    let arrival = is_ours.then(|| Arrival::parse(message, Watch::peer(socket)?, memory)).flatten();
    Ok(arrival.map_or(Message::Other, |it| Message::Hello(it.into())))
}
