//! Memory and the system calls that rustix lacks. None changes `errno`.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use heaptrace_shared::fd::Fd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::IoSlice;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::arch;

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
/// No page is smaller.
pub const MIN_PAGE: usize = 4096;
pub const PATH_MAX: usize = libc::PATH_MAX as usize;

/// An entry of the auxiliary vector, or 0.
pub fn aux_value(key: u64) -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(key) as usize }
}

pub fn page_size() -> usize {
    aux_value(libc::AT_PAGESZ)
}

pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the location is the calling thread's own.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let saved = unsafe { *errno };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}

/// Returns the call's result or its error number. Further arguments are 0.
///
/// # Safety
/// As for the system call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, c_int> {
    let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    let result = unsafe { arch::syscall(number, arguments) };
    if (-4095..0).contains(&result) { Err(-result as c_int) } else { Ok(result as usize) }
}

/// Sets the signal mask and returns the old one. Unlike glibc's call, it covers the signals of
/// thread cancellation.
pub fn swap_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments =
        [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both pointers are to a kernel signal set.
    _ = unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// The set of signals that have a handler.
pub fn caught_signals() -> u64 {
    let is_caught = |&bit: &usize| {
        let mut action = [0usize; 4];
        // SAFETY: it only fills in a kernel signal action, which starts with the handler.
        _ = unsafe { syscall(libc::SYS_rt_sigaction, [bit + 1, 0, &raw mut action as usize, 8]) };
        action[0] > libc::SIG_IGN
    };
    (0..64).filter(is_caught).fold(0, |set, bit| set | 1 << bit)
}

/// Takes the pending signals of this set, which are blocked, without delivering them.
pub fn discard_signals(set: u64) {
    let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let arguments = [&raw const set as usize, 0, &raw const no_wait as usize, 8];
    // A sender may be faster than we are.
    const MOST: usize = 1 << 16;
    // SAFETY: the pointers are to a kernel signal set and a time.
    _ = (0..MOST).all(|_| unsafe { syscall(libc::SYS_rt_sigtimedwait, arguments) }.is_ok());
}

/// Whether the aligned word at `address` can be read. The kernel fetches the signal set before it
/// rejects the operation, and no sandbox forbids this call.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the operation is invalid, so nothing changes.
    let result = unsafe { syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) };
    address != 0 && result == Err(libc::EINVAL)
}

/// Has the kernel fill `copy` from `address`, which need not be readable.
pub fn copy_own_memory(address: usize, copy: &mut [u8]) -> Result<(), c_int> {
    let (to, from) = ([copy.as_mut_ptr() as usize, copy.len()], [address, copy.len()]);
    // The pid would not do once the main thread has ended.
    let arguments = [tid() as usize, &raw const to as usize, 1, &raw const from as usize, 1, 0];
    // SAFETY: the kernel writes only to `copy`.
    let copied = unsafe { syscall(libc::SYS_process_vm_readv, arguments) }?;
    if copied == copy.len() { Ok(()) } else { Err(libc::EFAULT) }
}

pub fn thread_is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is never sent.
    unsafe { syscall(libc::SYS_tgkill, [pid as usize, tid as usize, 0]) == Err(libc::ESRCH) }
}

pub fn signal_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: it only fills `stack`.
    _ = unsafe { syscall(libc::SYS_sigaltstack, [0, &raw mut stack as usize]) };
    stack
}

pub fn on_alternate_stack() -> bool {
    signal_stack().ss_flags & libc::SS_ONSTACK != 0
}

/// The thread's name, padded with zeros.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    _ = unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, &raw mut name as usize]) };
    name
}

/// Who is at the other end of a socket. The pid is 0 if it is outside our namespace.
pub fn peer(socket: &Fd) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let [file, level, name] =
        [socket.number(), libc::SOL_SOCKET, libc::SO_PEERCRED].map(|it| it as _);
    let arguments = [file, level, name, &raw mut peer as usize, &raw mut length as usize];
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { syscall(libc::SYS_getsockopt, arguments) }.ok().map(|_| peer)
}

/// With the very arguments that a sandbox is checked for. rustix would add a flag.
pub fn open(path: &CStr, flags: c_int) -> Option<Fd> {
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags as usize];
    // SAFETY: the path is a C string, and the new descriptor is ours.
    unsafe { Some(OwnedFd::from_raw_fd(syscall(libc::SYS_openat, arguments).ok()? as i32).into()) }
}

pub fn pid() -> u32 {
    rustix::process::getpid().as_raw_pid() as u32
}

pub fn tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// Zeroed private memory.
pub fn map(length: usize) -> Option<*mut c_void> {
    // SAFETY: the kernel picks an unused address.
    unsafe { mm::mmap_anonymous(ptr::null_mut(), length, READ_WRITE, MapFlags::PRIVATE) }.ok()
}

/// Puts zeroed private memory in the place of a mapping, so that late writes to it do no harm.
///
/// # Safety
/// The range is ours, and zeros are valid for whatever refers to it.
pub unsafe fn blank(start: *mut c_void, length: usize) {
    // SAFETY: the caller's promise.
    _ = unsafe {
        mm::mmap_anonymous(start, length, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED)
    };
}

/// What a write would meet now: room, an error, or nothing if it would block.
pub fn poll_for_writing(file: BorrowedFd<'_>) -> PollFlags {
    let mut state = [PollFd::new(&file, PollFlags::OUT)];
    _ = poll(&mut state, Some(&Timespec::default()));
    state[0].revents()
}

/// Tells the user, in one line, why the program is not traced.
pub fn give_up([a, b, c]: [&[u8]; 3]) {
    let stderr = rustix::stdio::stderr();
    // Writing to a pipe without a reader would raise SIGPIPE in the program.
    if poll_for_writing(stderr) == PollFlags::OUT {
        let parts = [b"heaptrace: ", a, b, c, b"; the program runs untraced\n"];
        _ = rustix::io::writev(stderr, &parts.map(IoSlice::new));
    }
}
