//! The collector's end. Each caller gets a thread, so a slow one never holds up recording.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use heaptrace_shared::PROTOCOL;
use heaptrace_shared::session::Session;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::protocol::{Done, Reply, Request, address, send};
use crate::record::{RecorderHandle, Requester, socket::peer_user};
use crate::system::files::identity;
use crate::trace::Snapshot;

const MAX_REQUEST: u64 = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Bounds the time that a flood of connections can take from one pass.
const ACCEPTS_PER_PASS: usize = 64;

pub struct Server {
    pub socket: UnixListener,
    calls: (Sender<Call>, Receiver<Call>),
}

/// A request that waits for its reply.
pub struct Call {
    pub request: Request,
    socket: UnixStream,
}

impl Server {
    pub fn bind(session: &Session) -> io::Result<Self> {
        let socket = UnixListener::bind_addr(&address(&session.name())?)?;
        socket.set_nonblocking(true)?;
        Ok(Self::new(socket))
    }

    /// `socket` is bound and does not block.
    pub fn new(socket: UnixListener) -> Self {
        Self { socket, calls: unbounded() }
    }

    /// Accepts the callers that wait. The recorder is woken for each request that has been read.
    pub fn accept(&self, handle: &Arc<RecorderHandle>) {
        for socket in self.socket.incoming().take(ACCEPTS_PER_PASS).map_while(Result::ok) {
            if let Some(refusal) = refusal(&socket) {
                _ = send(&socket, &Reply::Failed(refusal.into()));
                continue;
            }
            let (calls, handle) = (self.calls.0.clone(), handle.clone());
            _ = std::thread::Builder::new().name("control".into()).spawn(move || {
                match read_request(&socket) {
                    Ok(request) => _ = calls.send(Call { request, socket }),
                    Err(error) => _ = send(&socket, &Reply::Failed(error.to_string())),
                }
                handle.wake();
            });
        }
    }

    /// Leaves out those whose callers have given up.
    pub fn take_calls(&self) -> Vec<Call> {
        self.calls.1.try_iter().filter(|call| send(&call.socket, &Reply::Taken).is_ok()).collect()
    }
}

/// Why the peer is refused, unless it is root or our own user.
pub fn refusal(socket: &impl AsFd) -> Option<&'static str> {
    let own = nix::unistd::geteuid().as_raw();
    (!peer_user(socket).is_some_and(|user| [0, own].contains(&user)))
        .then_some("its collector belongs to another user; try as that user or as root")
}

fn read_request(socket: &UnixStream) -> anyhow::Result<Request> {
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    socket.set_write_timeout(Some(Duration::from_millis(10)))?;
    let mut line = String::new();
    BufReader::new(socket.take(MAX_REQUEST)).read_line(&mut line)?;
    let (version, request): (String, serde_json::Value) = serde_json::from_str(&line)?;
    anyhow::ensure!(
        version == PROTOCOL,
        "its collector is version {PROTOCOL}, and this is {version}; use the same heaptrace for both"
    );
    Ok(serde_json::from_value(request)?)
}

impl Call {
    fn reply(&self, reply: &Reply) {
        if let Err(error) = send(&self.socket, reply) {
            _ = send(&self.socket, &Reply::Failed(error.to_string()));
        }
    }
}

impl Requester for Call {
    fn has_gone(&self) -> bool {
        let hangup = PollFlags::from_bits_retain(nix::libc::POLLRDHUP);
        let mut socket = [PollFd::new(self.socket.as_fd(), hangup)];
        poll(&mut socket, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    fn report_progress(&self, text: String) {
        self.reply(&Reply::Progress(text));
    }

    fn succeed(&self, trace: Option<PathBuf>, snapshot: Option<Snapshot>) {
        let Some(trace) = trace else {
            return self.fail("its trace has been deleted, so the recording is lost".into());
        };
        let identity = trace.metadata().ok().map(identity);
        self.reply(&Reply::Done(Done { trace, identity, snapshot }));
    }

    fn fail(&self, cause: String) {
        self.reply(&Reply::Failed(cause));
    }
}
