//! The channel by which a command reaches the collector of a running program.
//!
//! A collector listens on an abstract socket that is named after its session, as the memory that it
//! shares with each process is. So a pid's mappings lead to it. Only root and the collector's own
//! user may send requests.

mod client;
mod locate;
mod protocol;
mod server;

pub use client::Collector;
pub use locate::{reach, sessions};
pub use protocol::{Done, Request};
pub use server::{Call, Server, refusal};
