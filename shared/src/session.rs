//! How a process finds its collector, and the one message that it sends.
//!
//! The collector listens on an abstract socket. Each process image connects, sends a [`Hello`] with
//! its memfd, and closes both without waiting for an answer.

use std::fmt;

use crate::PROTOCOL;
use crate::clock::Clock;
use crate::event::MAX_DEPTH;
use crate::layout::mode;

pub const VARIABLE: &str = "HEAPTRACE_SESSION";

/// The value of [`VARIABLE`]. The collector has read the user's options; this is what the library
/// needs of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// Public: it names the socket and the memfds.
    pub id: u64,
    /// Secret: anybody can connect to an abstract socket.
    pub token: u128,
    /// Who listens. Anybody can take the name once the collector is gone.
    pub collector_uid: u32,
    pub collector_pid: u32,
    pub clock: Clock,
    pub max_depth: usize,
    /// 0 to record every allocation.
    pub sample_bytes: u64,
    /// 0 for a seed of the library's choice.
    pub seed: u64,
    pub paused: bool,
    pub children: bool,
    /// Heap graphs are taken, so an exiting process asks the collector to stop it.
    pub takes_graphs: bool,
    /// Check every stack against a full unwind.
    pub verify: bool,
    /// Record the program's own mappings.
    pub mappings: bool,
}

impl Session {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.strip_prefix(PROTOCOL)?.strip_prefix(':')?;
        let mut fields = text.split(':').map(|field| u128::from_str_radix(field, 16).ok());
        let mut next = || fields.next().flatten();
        Some(Self {
            id: next()? as u64,
            token: next()?,
            collector_uid: next()? as u32,
            collector_pid: next()? as u32,
            clock: if next()? == Clock::Cycles as u128 { Clock::Cycles } else { Clock::Monotonic },
            max_depth: (next()? as usize).clamp(1, MAX_DEPTH),
            sample_bytes: next()? as u64,
            seed: next()? as u64,
            paused: next()? != 0,
            children: next()? != 0,
            takes_graphs: next()? != 0,
            verify: next()? != 0,
            mappings: next()? != 0,
        })
    }

    /// The name of the socket and of each memfd.
    pub fn name(&self) -> [u8; 26] {
        let mut name = *b"heaptrace:................";
        for (digit, byte) in name.iter_mut().rev().take(16).enumerate() {
            *byte = b"0123456789abcdef"[(self.id >> (4 * digit)) as usize & 15];
        }
        name
    }

    /// The mode of a process that is being recorded.
    pub fn recording_mode(&self) -> u32 {
        if self.sample_bytes == 0 { mode::EXACT } else { mode::SAMPLING }
    }
}

impl fmt::Display for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: [u128; 13] = [
            self.id.into(),
            self.token,
            self.collector_uid.into(),
            self.collector_pid.into(),
            self.clock as u128,
            self.max_depth as u128,
            self.sample_bytes.into(),
            self.seed.into(),
            self.paused.into(),
            self.children.into(),
            self.takes_graphs.into(),
            self.verify.into(),
            self.mappings.into(),
        ];
        out.write_str(PROTOCOL)?;
        fields.iter().try_for_each(|field| write!(out, ":{field:x}"))
    }
}

/// The start of the one message. The executable's path and the arguments follow, each ended by a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub token: u128,
    pub stamp: u64,
    /// As the process sees them, which differs in another PID namespace.
    pub pid: u32,
    pub parent_pid: u32,
    pub forked: bool,
    /// The program's `malloc` comes before the library's.
    pub bypassed: bool,
    /// The program ran before this recording began.
    pub attached: bool,
    /// How much of its heap was in use then, or 0 if the allocator does not tell.
    pub earlier_bytes: u64,
    /// The start and the end of the library in memory. Its variables lie in mappings without a name.
    pub library: [u64; 2],
}

impl Hello {
    pub const LENGTH: usize = 59;
    /// A longer command line is cut.
    pub const MAX_MESSAGE: usize = 32 << 10;

    pub fn to_bytes(self) -> [u8; Self::LENGTH] {
        let mut bytes = [0; Self::LENGTH];
        bytes[..16].copy_from_slice(&self.token.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.stamp.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.pid.to_le_bytes());
        bytes[28..32].copy_from_slice(&self.parent_pid.to_le_bytes());
        bytes[32..35].copy_from_slice(&[self.forked, self.bypassed, self.attached].map(u8::from));
        bytes[35..43].copy_from_slice(&self.earlier_bytes.to_le_bytes());
        bytes[43..].copy_from_slice(self.library.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// Also returns the rest of the message.
    pub fn parse(message: &[u8]) -> Option<(Self, &[u8])> {
        let (token, rest) = message.split_first_chunk()?;
        let (stamp, rest) = rest.split_first_chunk()?;
        let (pid, rest) = rest.split_first_chunk()?;
        let (parent_pid, rest) = rest.split_first_chunk()?;
        let ([forked, bypassed, attached], rest) = rest.split_first_chunk()?;
        let (earlier_bytes, rest) = rest.split_first_chunk()?;
        let (library_start, rest) = rest.split_first_chunk()?;
        let (library_end, rest) = rest.split_first_chunk()?;
        let hello = Self {
            token: u128::from_le_bytes(*token),
            stamp: u64::from_le_bytes(*stamp),
            pid: u32::from_le_bytes(*pid),
            parent_pid: u32::from_le_bytes(*parent_pid),
            forked: *forked != 0,
            bypassed: *bypassed != 0,
            attached: *attached != 0,
            earlier_bytes: u64::from_le_bytes(*earlier_bytes),
            library: [*library_start, *library_end].map(u64::from_le_bytes),
        };
        Some((hello, rest))
    }
}
