//! What the collector and a tracer say to each other, over a pair of sockets.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A process, and where its library has the code to finish a system call. That is 0 if it has none.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Target {
    pub pid: u32,
    pub resume_code: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Answered with the stopped threads.
    Stop(Target),
    /// Answered once the process may go on with its exit, and again with its threads as that ends.
    StopAtExit(Target),
    Attach {
        pid: u32,
        session: String,
    },
    /// Answered with whether there were hooks to take out.
    Detach {
        pid: u32,
    },
    /// Answered by `seccomp::try_copy`.
    TryCopy,
}

/// The collector sends it during a pause, to keep the process stopped.
pub const HEARTBEAT: u8 = 0;
/// The collector asks so whether the pause still lasts, and the tracer sends it back.
pub const STILL_STOPPED: u8 = 1;

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    socket.write_all(&[&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat())
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
