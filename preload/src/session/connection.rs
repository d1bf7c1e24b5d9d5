//! Creates the shared memory and hands it to the collector. No descriptor stays open.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use heaptrace_shared::fd::Fd;
use heaptrace_shared::layout::{self, MAX_RINGS, UNIT, mode};
use heaptrace_shared::program::{self, Obstacle};
use heaptrace_shared::session::{Hello, Session};
use rustix::fd::AsFd;
use rustix::fs::{self, FlockOperation, MemfdFlags, SealFlags};
use rustix::io::{Errno, IoSlice, Result};
use rustix::mm::{self, Advice, MapFlags, MremapFlags};
use rustix::net::{self, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags};
use rustix::process::{self, Resource};

use super::header::{HEADER, header, set_mode};
use super::identity::identity;
use super::mapping_log::MAPPING_LOG;
use super::obstacles;
use crate::loader::next;
use crate::sys::{self, CriticalSection, Guarded, READ_WRITE};

static COLLECTOR: AtomicI32 = AtomicI32::new(0);

/// `None` if the collector that was last reached is outside our PID namespace.
pub fn collector_pid() -> Option<process::Pid> {
    process::Pid::from_raw(COLLECTOR.load(Relaxed))
}

fn header_address() -> *mut c_void {
    (&raw const HEADER).cast_mut().cast()
}

/// How a process came to be recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Beginning {
    Exec,
    Fork,
    /// With the bytes that were in use before, or 0.
    Attach(u64),
}

struct Connection {
    /// Maps the first unit of the next ring. Growing it maps that ring without a descriptor.
    next_ring: *mut c_void,
    rings: usize,
    file_length: u64,
    /// How many files have been sent since the collector had this heartbeat.
    sent: (u32, u32),
}

// SAFETY: zeros are no connection, and its users below do not call each other.
static CONNECTION: Guarded<Connection> = unsafe { Guarded::zeroed() };

/// Descriptors in transit count against a limit that all of the user's processes share, so a
/// collector that is held up gets no more than this.
const MOST_IN_TRANSIT: u32 = 64;

/// Leaves the present collector, if any, and connects in this mode, if asked to and able.
///
/// The file is locked for as long as any process maps it. The old mapping is given up last, so
/// the collector knows to wait for a child that has yet to connect.
pub fn replace(
    section: CriticalSection,
    wanted: Option<(&Session, u32)>,
    beginning: Beginning,
) -> Result<()> {
    CONNECTION.with(section, |it| {
        let old = std::mem::replace(&mut it.next_ring, null_mut());
        it.rings = 0;
        let result = wanted.map(|(session, mode)| {
            it.connect(session, mode, beginning).inspect_err(|_| report_failure(session))
        });
        if result != Some(Ok(())) {
            // SAFETY: zeros are a valid header.
            unsafe { sys::blank(header_address(), size_of_val(&HEADER)) };
            set_mode(mode::OFF);
        }
        if !old.is_null() {
            // SAFETY: nothing refers to `next_ring`.
            _ = unsafe { mm::munmap(old, UNIT) };
        }
        result.unwrap_or(Ok(()))
    })
}

/// Sends the collector the file of a library, with nothing but the token. It does not wait.
pub fn send_file(section: CriticalSection, file: &Fd, session: &Session) {
    let beat = header().heartbeat.load(Relaxed);
    let in_transit = CONNECTION.with(section, |it| {
        it.sent = (beat, if it.sent.0 == beat { it.sent.1.saturating_add(1) } else { 1 });
        it.sent.1
    });
    if in_transit <= MOST_IN_TRANSIT
        && let Ok((socket, _)) = dial(session)
    {
        _ = send(&socket, file, &[IoSlice::new(&session.token.to_le_bytes())]);
    }
}

/// Sends the collector a message, and returns the socket for its answer, which does not block.
pub fn send_request(session: &Session, message: &[IoSlice]) -> Option<Fd> {
    let (socket, _) = dial(session).ok()?;
    let mut nothing = SendAncillaryBuffer::default();
    net::sendmsg(&socket, message, &mut nothing, SendFlags::NOSIGNAL).ok().map(|_| socket)
}

/// Maps a new ring, and returns its address and index.
pub fn add_ring(section: CriticalSection) -> Option<(*mut c_void, usize)> {
    CONNECTION.with(section, |it| {
        let (index, length) = (it.rings, layout::ring_length(it.rings));
        if it.next_ring.is_null()
            || index == MAX_RINGS
            || layout::ring_offset(index + 1) > it.file_length
        {
            return None;
        }
        // SAFETY: nothing refers to `next_ring`, so it may move.
        let ring =
            unsafe { mm::mremap(it.next_ring, UNIT, length + UNIT, MremapFlags::MAYMOVE) }.ok()?;
        it.next_ring = ring.wrapping_byte_add(length);
        it.rings += 1;
        header().rings.store(it.rings as u32, Release);
        Some((ring, index))
    })
}

impl Connection {
    fn connect(&mut self, session: &Session, mode: u32, beginning: Beginning) -> Result<()> {
        let socket = reach(session)?;
        let mut name = [0; 32];
        let name = program::join(&[&session.name()], &mut name).ok_or(Errno::INVAL)?;
        let file =
            Fd::from(fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        // Going past this limit would raise SIGXFSZ.
        let limit = process::getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        self.file_length = (layout::ring_offset(MAX_RINGS) + UNIT as u64).min(limit);
        if self.file_length < size_of_val(&HEADER) as u64 {
            return Err(Errno::FBIG);
        }
        fs::ftruncate(&file, self.file_length)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        fs::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        // SAFETY: the header's pages are ours alone, and the kernel places `next_ring`.
        unsafe {
            self.next_ring =
                mm::mmap(null_mut(), UNIT, READ_WRITE, MapFlags::SHARED, &file, UNIT as u64)?;
            _ = mm::madvise(self.next_ring, UNIT, Advice::LinuxDontDump);
            let flags = MapFlags::SHARED | MapFlags::FIXED;
            mm::mmap(header_address(), size_of_val(&HEADER), READ_WRITE, flags, &file, 0)?;
        }
        set_mode(mode);
        header().resume_code.store(heaptrace_shared::arch::resume_address(), Relaxed);
        obstacles::report_unpatched();
        header().mapping_log.store(&raw const MAPPING_LOG as u64, Relaxed);
        send_hello(&socket, &file, session, beginning)
    }
}

/// A forked child still has its parent's header, and so a way to be named in the report.
fn report_failure(session: &Session) {
    obstacles::report(Obstacle::Unreachable, sys::pid(), session.clock.now());
    header().wake_collector();
}

/// Never blocks, even if the collector is stopped. Also returns the collector's pid.
fn dial(session: &Session) -> Result<(Fd, i32)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        net::socket_with(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, flags, None)
            .map(Fd::from)?;
    net::connect(&socket, &net::SocketAddrUnix::new_abstract_name(&session.name())?)?;
    let peer = sys::peer(&socket).ok_or(Errno::PERM)?;
    // In a user namespace the collector's uid reads differently, and in a PID namespace its pid.
    let trusted = [session.collector_uid, process::geteuid().as_raw()].contains(&peer.uid)
        || peer.pid as u32 == session.collector_pid;
    trusted.then_some((socket, peer.pid)).ok_or(Errno::PERM)
}

/// Connects, and notes the process that answers as the collector.
pub fn reach(session: &Session) -> Result<Fd> {
    let (socket, pid) = dial(session)?;
    COLLECTOR.store(pid.max(0), Relaxed);
    if let Some(collector) = collector_pid() {
        // Under Yama, only this lets the collector stop us for a heap graph.
        _ = process::set_ptracer(process::PTracer::ProcessID(collector));
    }
    Ok(socket)
}

fn send_hello(socket: &Fd, file: &Fd, session: &Session, beginning: Beginning) -> Result<()> {
    let hello = Hello {
        token: session.token,
        stamp: session.clock.now(),
        pid: sys::pid(),
        parent_pid: process::Pid::as_raw(process::getppid()) as u32,
        forked: beginning == Beginning::Fork,
        attached: matches!(beginning, Beginning::Attach(_)),
        earlier_bytes: if let Beginning::Attach(bytes) = beginning { bytes } else { 0 },
        bypassed: next::bypassed(),
        library: identity().library_bounds,
    };
    let hello = hello.to_bytes();
    let message = [&hello, identity().executable().to_bytes_with_nul(), identity().command()];
    send(socket, file, &message.map(IoSlice::new))
}

fn send(socket: &Fd, file: &Fd, message: &[IoSlice]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    let files = [file.as_fd()];
    rights.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(socket, message, &mut rights, SendFlags::NOSIGNAL).map(drop)
}
