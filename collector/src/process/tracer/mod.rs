//! Stops a program's threads with ptrace, in a way that the program does not notice.
//!
//! All of it happens in the tracer: a small process that the collector starts for one [`Job`]. It
//! lets the program go when the collector says so, dies or falls silent for a second, and the kernel
//! kills it if it falls silent itself. So no stop outlasts its deadline, whatever happens to either.
//!
//! | Module | Runs in | Job |
//! |---|---|---|
//! | `client` | The collector | Starts a tracer, and keeps a pause alive |
//! | `server`, `deadline` | The tracer | Serves the collector, for as long as that answers |
//! | `stop`, `exit` | The tracer | Stops all threads: now, or as the process exits |
//! | `tracee`, `sandbox` | The tracer | One thread, and the system calls that it may make |
//! | `inherited` | Both | The seccomp filters that a program has in common with us |
//! | `calls` | The tracer | Hides a stop from the system call that a thread is in |

#[cfg(target_arch = "x86_64")]
pub mod calls;
#[cfg(not(target_arch = "x86_64"))]
#[path = "calls/unsupported.rs"]
pub mod calls;
mod client;
pub mod deadline;
mod exit;
pub mod inherited;
#[cfg(target_arch = "x86_64")]
pub mod sandbox;
mod server;
mod stop;
pub mod tracee;

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

pub use client::{Pause, Tracer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::Server;

/// A process that has the library, and where that has the code to finish a system call.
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
    /// Answered by [`inherited::try_copy`].
    TryCopy,
}

// What the collector sends during a pause.
const STILL_AT_WORK: u8 = 0;
/// The tracer sends it back.
const STILL_STOPPED: u8 = 1;

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    socket.write_all(&[&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat())
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
