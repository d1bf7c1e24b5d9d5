//! The system calls that heaptrace makes inside a program, and what a seccomp filter does to them.

use std::ffi::c_long;

use libc::sock_filter;

use crate::arch::AUDIT_ARCH;

/// A system call, with the arguments that are known beforehand.
#[derive(Clone, Copy)]
pub struct Call {
    /// Starts with `SYS_`.
    name: &'static str,
    pub number: c_long,
    pub arguments: [Option<i64>; 6],
}

impl Call {
    pub fn name(&self) -> &'static str {
        self.name.trim_start_matches("SYS_")
    }
}

/// `SYS_name(index = value, ...)` gives the known arguments.
macro_rules! calls {
    ($($name:ident $(($($index:literal = $value:expr),*))?,)*) => {
        &[$(Call {
            name: stringify!($name),
            number: libc::$name,
            arguments: {
                let known: &[(usize, i64)] = &[$($(($index, $value as i64)),*)?];
                let (mut arguments, mut place) = ([None; 6], 0);
                while place < known.len() {
                    arguments[known[place].0] = Some(known[place].1);
                    place += 1;
                }
                arguments
            },
        },)*]
    };
}

use libc::{
    MAP_ANONYMOUS, MAP_DENYWRITE, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_NONE,
    PROT_READ, PROT_WRITE,
};

const READ_WRITE: i32 = PROT_READ | PROT_WRITE;
const OF_A_LIBRARY: i32 = MAP_PRIVATE | MAP_DENYWRITE;
pub const OPEN_TO_READ: i32 = libc::O_RDONLY | libc::O_CLOEXEC;
pub const OPEN_TO_CHANGE: i32 = libc::O_RDWR | libc::O_CLOEXEC;
const SOCKET_KIND: i32 = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;

/// What any thread may call while it records.
pub const RECORDING: &[Call] = calls![
    SYS_futex(1 = libc::FUTEX_WAIT),
    SYS_futex(1 = libc::FUTEX_WAKE),
    SYS_futex(1 = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG),
    SYS_getcwd,
    SYS_getpid,
    SYS_gettid,
    SYS_kill(1 = 0),
    SYS_mmap(2 = READ_WRITE, 3 = MAP_PRIVATE | MAP_ANONYMOUS),
    SYS_mmap(2 = READ_WRITE, 3 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED),
    SYS_mprotect(2 = PROT_READ),
    SYS_mprotect(2 = READ_WRITE),
    SYS_mremap(3 = libc::MREMAP_MAYMOVE),
    SYS_munmap,
    SYS_prctl(0 = libc::PR_GET_NAME),
    SYS_readlinkat(0 = libc::AT_FDCWD),
    SYS_rt_sigprocmask(0 = libc::SIG_SETMASK, 3 = 8),
    SYS_rt_sigprocmask(0 = -1, 3 = 8),
    SYS_sigaltstack(0 = 0),
    SYS_tgkill(2 = 0),
];

/// What following a child takes: connecting to the collector, checking the program to start, and
/// patching its allocator, less those that loading any program takes.
pub const FOLLOWING: &[Call] = calls![
    SYS_connect,
    SYS_fcntl(1 = libc::F_ADD_SEALS),
    SYS_flock(1 = libc::LOCK_EX | libc::LOCK_NB),
    SYS_ftruncate,
    SYS_geteuid,
    SYS_getppid,
    SYS_getsockopt(1 = libc::SOL_SOCKET, 2 = libc::SO_PEERCRED),
    SYS_getxattr,
    SYS_madvise(2 = libc::MADV_DONTDUMP),
    SYS_memfd_create(1 = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING),
    SYS_mmap(2 = READ_WRITE, 3 = MAP_SHARED),
    SYS_mmap(2 = READ_WRITE, 3 = MAP_SHARED | MAP_FIXED),
    SYS_mmap(2 = PROT_READ | PROT_EXEC, 3 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED),
    SYS_openat(0 = libc::AT_FDCWD, 2 = OPEN_TO_CHANGE),
    SYS_prctl(0 = libc::PR_SET_PTRACER),
    SYS_prlimit64(0 = 0, 2 = 0),
    SYS_pwrite64,
    SYS_sendmsg(2 = libc::MSG_NOSIGNAL),
    SYS_socket(0 = libc::AF_UNIX, 1 = SOCKET_KIND, 2 = 0),
    SYS_statfs,
];

/// What a wait at the exit takes beyond [`RECORDING`].
pub const EXITING: &[Call] = calls![
    SYS_newfstatat,
    SYS_ppoll(1 = 1),
    SYS_rt_sigaction(1 = 0, 3 = 8),
    SYS_rt_sigtimedwait(3 = 8),
];

/// What it takes to tell which file a module came from, beyond [`RECORDING`]. These may fail.
pub const IDENTIFYING: &[Call] =
    calls![SYS_close, SYS_newfstatat, SYS_openat(0 = libc::AT_FDCWD, 2 = OPEN_TO_READ),];

/// What attaching takes beyond the lists above: the calls of the injected code, of every supported
/// glibc's `dlopen` and `malloc`, and of the library as it starts.
pub const LOADING: &[Call] = calls![
    SYS_brk,
    SYS_close,
    SYS_fstat,
    SYS_futex(1 = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG),
    SYS_futex(1 = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG),
    SYS_futex(1 = libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME),
    SYS_getrandom,
    SYS_madvise(2 = libc::MADV_WIPEONFORK),
    SYS_memfd_create(1 = libc::MFD_CLOEXEC),
    SYS_mmap(2 = PROT_NONE, 3 = MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_NORESERVE),
    SYS_mmap(2 = PROT_READ, 3 = OF_A_LIBRARY),
    SYS_mmap(2 = PROT_READ, 3 = OF_A_LIBRARY | MAP_FIXED),
    SYS_mmap(2 = PROT_READ | PROT_EXEC, 3 = OF_A_LIBRARY | MAP_FIXED),
    SYS_mmap(2 = READ_WRITE, 3 = OF_A_LIBRARY | MAP_FIXED),
    SYS_mprotect(2 = PROT_NONE),
    SYS_openat(0 = libc::AT_FDCWD, 2 = OPEN_TO_READ),
    SYS_pread64,
    SYS_read,
    SYS_rt_sigaction(1 = 0, 3 = 8),
    SYS_rt_sigpending(1 = 8),
];

/// What musl's `dlopen` and `malloc` take beyond that.
#[cfg(target_arch = "x86_64")]
pub const LOADING_UNDER_MUSL: &[Call] = calls![
    SYS_fcntl(1 = libc::F_SETFD),
    SYS_membarrier,
    SYS_mmap(2 = PROT_NONE, 3 = MAP_PRIVATE | MAP_ANONYMOUS),
    SYS_mmap(2 = PROT_READ, 3 = MAP_PRIVATE),
    SYS_mmap(2 = PROT_READ, 3 = MAP_PRIVATE | MAP_FIXED),
    SYS_mmap(2 = PROT_READ | PROT_EXEC, 3 = MAP_PRIVATE | MAP_FIXED),
    SYS_mmap(2 = READ_WRITE, 3 = MAP_PRIVATE | MAP_FIXED),
    SYS_open,
    SYS_rt_sigaction(3 = 8),
    SYS_rt_sigprocmask(0 = libc::SIG_BLOCK, 3 = 8),
];

/// How code is changed without `/proc`, or a table that an older linker has put among the code.
/// These may fail.
pub const PATCHING: &[Call] =
    calls![SYS_mprotect(2 = READ_WRITE | PROT_EXEC), SYS_mprotect(2 = PROT_READ | PROT_EXEC),];

/// How the kernel goes on with a sleep after a stop.
pub const RESTARTING: &[Call] = calls![SYS_restart_syscall,];

/// How a call on a socket or a pipe waits for the rest of its time after a stop.
#[cfg(target_arch = "x86_64")]
pub const POLLING: &[Call] = calls![
    SYS_getsockopt(1 = libc::SOL_SOCKET, 2 = libc::SO_ERROR),
    SYS_getsockopt(1 = libc::SOL_SOCKET, 2 = libc::SO_RCVTIMEO),
    SYS_getsockopt(1 = libc::SOL_SOCKET, 2 = libc::SO_SNDTIMEO),
    SYS_poll(1 = 1),
    SYS_restart_syscall,
];

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passes,
    /// It returns an error, or another process decides.
    MayFail,
    MayKill,
}

/// The worst that the filter does to the call, whatever its unknown arguments are.
pub fn verdict(filter: &[sock_filter], call: &Call) -> Verdict {
    const LENGTH: usize = libc::BPF_MAXINSNS as usize;
    // A filter only jumps forward, so one pass sees every way to an instruction before it.
    // For each that is reached, this has the accumulator, if it is known and the same on all ways.
    let mut reached: [Option<Option<u32>>; LENGTH] = [None; LENGTH];
    reached[0] = Some(Some(0));
    let mut worst = Verdict::Passes;
    for (position, instruction) in filter.iter().enumerate().take(LENGTH) {
        let Some(accumulator) = reached[position] else { continue };
        let ending = run(instruction, accumulator, call, |skipped, value| {
            if let Some(next) = reached.get_mut(position + 1 + skipped) {
                *next = Some(value.filter(|_| next.is_none_or(|earlier| earlier == value)));
            }
        });
        worst = worst.max(ending.unwrap_or(Verdict::Passes));
    }
    worst
}

/// Returns the verdict if the instruction ends the filter. Otherwise calls `go_on` for each way on,
/// with how many instructions that skips and the accumulator.
fn run(
    &sock_filter { code, jt, jf, k }: &sock_filter,
    value: Option<u32>,
    call: &Call,
    mut go_on: impl FnMut(usize, Option<u32>),
) -> Option<Verdict> {
    use libc::{BPF_ALU, BPF_JMP, BPF_LD, BPF_MISC, BPF_RET};
    const CLASS: u32 = 7;
    const TO_INDEX: u32 = BPF_MISC;
    let code = u32::from(code);
    // The index register and the scratch memory count as unknown.
    let operand = Some(k).filter(|_| code & libc::BPF_X == 0);
    let operation = code & 0xf0;
    match code & CLASS {
        BPF_RET if code == BPF_RET => return Some(of_action(k)),
        BPF_RET => return Some(value.map_or(Verdict::MayKill, of_action)),
        BPF_LD if code == BPF_LD | libc::BPF_ABS => go_on(0, word(call, k)),
        BPF_LD => go_on(0, Some(k).filter(|_| code == BPF_LD | libc::BPF_IMM)),
        BPF_ALU if operation == libc::BPF_AND && operand == Some(0) => go_on(0, Some(0)),
        BPF_ALU if operation == libc::BPF_AND => go_on(0, value.zip(operand).map(|(a, b)| a & b)),
        BPF_ALU => go_on(0, None),
        BPF_JMP if operation == libc::BPF_JA => go_on(k as usize, value),
        BPF_JMP => {
            let is_taken = value.zip(operand).map(|(value, operand)| match operation {
                libc::BPF_JEQ => value == operand,
                libc::BPF_JGT => value > operand,
                libc::BPF_JGE => value >= operand,
                _ => value & operand != 0,
            });
            for (way, skipped) in [(true, jt), (false, jf)] {
                if is_taken.is_none_or(|is_taken| is_taken == way) {
                    go_on(skipped.into(), value);
                }
            }
        }
        BPF_MISC if code != TO_INDEX => go_on(0, None),
        _ => go_on(0, value),
    }
    None
}

/// The word at this offset of the kernel's `seccomp_data`.
fn word(call: &Call, offset: u32) -> Option<u32> {
    match offset {
        0 => Some(call.number as u32),
        4 => Some(AUDIT_ARCH),
        _ => {
            let argument = (*call.arguments.get(offset.checked_sub(16)? as usize / 8)?)?;
            Some((argument >> (offset % 8 * 8)) as u32)
        }
    }
}

fn of_action(action: u32) -> Verdict {
    match action & libc::SECCOMP_RET_ACTION_FULL {
        libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG => Verdict::Passes,
        libc::SECCOMP_RET_ERRNO | libc::SECCOMP_RET_TRACE | libc::SECCOMP_RET_USER_NOTIF => {
            Verdict::MayFail
        }
        _ => Verdict::MayKill,
    }
}
